package spec

import "github.com/volclaim/volclaim/structs/spec/internal/syntax"

type manifests struct{}

func (c *collector) readManifest(v syntax.Value, _ string) {
	v.Failf("Kubernetes manifests are not supported")
}

func (c *collector) resolveManifests() {}
