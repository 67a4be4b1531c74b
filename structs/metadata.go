package structs

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
)

// The parameters in which Kubernetes names a new volume to its driver.
const (
	claimNameKey      = "csi.storage.k8s.io/pvc/name"
	claimNamespaceKey = "csi.storage.k8s.io/pvc/namespace"
	volumeNameKey     = "csi.storage.k8s.io/pv/name"
)

// Each driver has its own syntax for a template that it fills in from those parameters.
// The drivers that make a directory's name of one write ${pvc.metadata.name} or
// ${.PVC.name}. Others write {{ .PVCName }}, for a tag or a comment.
var (
	pathTemplate = regexp.MustCompile(`\$\{ *\.?(pvc?|PVC?)\.`)
	anyTemplate  = regexp.MustCompile(pathTemplate.String() + `|\{\{[^}]*(\.PVC?Name|csi\.storage\.k8s\.io/pv)`)
)

// parameterWith returns the first key, in sorted order, whose value has such a template.
func (s *VolumeSpec) parameterWith(template *regexp.Regexp) (first string, found bool) {
	for key, value := range s.Parameters {
		if (!found || key < first) && strings.Contains(value, "{") && template.MatchString(value) {
			first, found = key, true
		}
	}
	return first, found
}

// spellsOut reports whether the spec has a value of its own for one of the three keys.
func (s *VolumeSpec) spellsOut(key string) bool {
	return s.Parameters[key] != "" && !anyTemplate.MatchString(s.Parameters[key])
}

// wantsMetadata reports whether a creation that begins now is to name the volume.
func (s *VolumeSpec) wantsMetadata() bool {
	_, templated := s.parameterWith(anyTemplate)
	return s.SendMetadata || templated
}

// PathTemplate returns a parameter from which the plugin makes the name of a directory,
// and which it can fill in only if volclaim names the volume to it.
func (s *VolumeSpec) PathTemplate() (key string, found bool) {
	if s.spellsOut(claimNameKey) || s.spellsOut(volumeNameKey) {
		return "", false
	}
	return s.parameterWith(pathTemplate)
}

// WhyNotFilled says why a volume must not be created from the spec in a state of the level,
// or returns "". It might get another volume's directory, or lack a secret.
func (s *VolumeSpec) WhyNotFilled(level Level) string {
	if why := s.whySecretUnnamed(); why != "" && level >= 2 {
		return why
	}
	key, templated := s.PathTemplate()
	if !templated {
		return ""
	}
	if level < 2 {
		return fmt.Sprintf("the parameter %.64q is a template, which needs level 2; until then all such volumes would share one directory", key)
	}
	for _, name := range []string{string(s.Namespace), string(s.ID)} {
		// csi-driver-nfs and the SMB driver join the parts of a volume's ID with #.
		if name == "." || strings.Contains(name, "..") || strings.ContainsAny(name, `/\#`) || strings.Contains(name, "${") {
			return fmt.Sprintf("the parameter %.64q is a template, in which %.64q could name another volume's directory; choose another name", key, name)
		}
	}
	return ""
}

// MayShareDirectory reports whether the volume's creation began at level 1 with a
// [VolumeSpec.PathTemplate], so that the plugin took the template itself for a name.
func (v *Volume) MayShareDirectory() bool {
	if v.Status.CreateName == "" || v.Status.State == VolumePending || v.Status.Creation != nil {
		return false
	}
	_, templated := v.Spec.PathTemplate()
	return templated
}

// createParameters returns the parameters of the volume's CreateVolume call.
func (v *Volume) createParameters() map[string]string {
	if v.Status.Creation == nil || !v.Status.Creation.Metadata {
		return v.Spec.Parameters
	}
	names := map[string]string{claimNameKey: string(v.Spec.ID), claimNamespaceKey: string(v.Key().Namespace), volumeNameKey: v.Status.CreateName}
	maps.DeleteFunc(names, func(key, _ string) bool { return v.Spec.spellsOut(key) })
	return overlay(v.Spec.Parameters, names)
}
