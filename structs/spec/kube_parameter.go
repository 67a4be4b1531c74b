package spec

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// reservedPrefix starts the parameters that are meant for the orchestrator.
const reservedPrefix = "csi.storage.k8s.io/"

// secretKeys holds what comes before "secret-name" and "secret-namespace" in the keys for
// each use, and before "SecretName" and "SecretNamespace" in the deprecated ones.
var secretKeys = []struct {
	use                structs.SecretUse
	prefix, deprecated string
}{
	{structs.SecretForAll, "", ""},
	{structs.SecretForProvision, "provisioner-", "csiProvisioner"},
	{structs.SecretForAttach, "controller-publish-", "csiControllerPublish"},
	{structs.SecretForStage, "node-stage-", "csiNodeStage"},
	{structs.SecretForPublish, "node-publish-", "csiNodePublish"},
	{structs.SecretForExpand, "controller-expand-", ""},
	{structs.SecretForNodeExpand, "node-expand-", ""},
	{structs.SecretForModify, "controller-modify-", ""},
}

// takeReservedParameters moves the file system and the secrets out of a class's parameters,
// since a plugin refuses a key that it doesn't know. A reserved key that isn't known is an
// error: to drop a misspelt secret could mean a disk without encryption.
func takeReservedParameters(v syntax.Value, class *structs.Class, inTree bool) {
	parameters, known := class.Parameters, []string{reservedPrefix + "fstype"}
	for _, keys := range secretKeys {
		name, namespace := reservedPrefix+keys.prefix+"secret-name", reservedPrefix+keys.prefix+"secret-namespace"
		known = append(known, name, namespace)
		if keys.deprecated != "" {
			name = eitherKey(v, parameters, name, keys.deprecated+"SecretName")
			namespace = eitherKey(v, parameters, namespace, keys.deprecated+"SecretNamespace")
		}
		if ref, ok := readSecretKeys(v, parameters, name, namespace); ok {
			setSecretRef(&class.Secrets, keys.use, ref)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		if !strings.HasPrefix(strings.ToLower(key), reservedPrefix) || slices.Contains(known, key) {
			continue
		}
		if nearest, edits := syntax.Nearest(key, known); edits <= 3 {
			v.Get(key).Failf("unknown parameter %q; did you mean %q?", syntax.Clip(key), nearest)
		} else {
			v.Get(key).Failf("unknown parameter %q; the prefix %s is reserved for fstype and the names of secrets", syntax.Clip(key), reservedPrefix)
		}
	}
	class.Mount.FSType = cmp.Or(parameters[reservedPrefix+"fstype"], parameters["fsType"], parameters["fstype"])
	maps.DeleteFunc(parameters, func(key, _ string) bool {
		return strings.HasPrefix(key, reservedPrefix) || inTree && strings.EqualFold(key, "fstype")
	})
}

// eitherKey returns the spelling of a key that the parameters use.
func eitherKey(v syntax.Value, parameters map[string]string, key, deprecated string) string {
	if _, ok := parameters[deprecated]; !ok {
		return key
	}
	if _, both := parameters[key]; both {
		v.Get(deprecated).Failf("%s is an older spelling of %s; keep one", deprecated, key)
	}
	return deprecated
}

// The templates that Kubernetes fills in. A claim's name and annotations are its user's to
// choose, so they have no say in the namespace.
var (
	namespaceTemplates = regexp.MustCompile(`\$\{(pv\.name|pvc\.namespace)\}`)
	nameTemplates      = regexp.MustCompile(`\$\{(pv\.name|pvc\.namespace|pvc\.name|pvc\.annotations\['[^'}]+'\])\}`)
)

func readSecretKeys(v syntax.Value, parameters map[string]string, nameKey, namespaceKey string) (structs.SecretRef, bool) {
	name, namespace := parameters[nameKey], parameters[namespaceKey]
	switch {
	case name == "" && namespace != "":
		v.Get(namespaceKey).Failf("%s needs %s beside it", namespaceKey, nameKey)
	case strings.Contains(nameTemplates.ReplaceAllString(name, ""), "$"):
		v.Get(nameKey).Failf("%s may hold only the templates ${pv.name}, ${pvc.name}, ${pvc.namespace} and ${pvc.annotations['KEY']}", nameKey)
	case strings.Contains(namespaceTemplates.ReplaceAllString(namespace, ""), "$"):
		v.Get(namespaceKey).Failf("%s may hold only the templates ${pv.name} and ${pvc.namespace}", namespaceKey)
	}
	return structs.SecretRef{Namespace: structs.Namespace(cmp.Or(namespace, "${pvc.namespace}")), Name: name}, name != ""
}

// secretName matches what Kubernetes takes as the name of a Secret.
var secretName = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$`)

// readAnnotations returns the annotations of a claim that a class could name a secret by.
// Kubernetes' own are left out, since it adds them to a claim as that is bound.
func readAnnotations(meta objectMeta) (annotations map[string]string) {
	if !meta.Get("annotations").IsMap() {
		return nil
	}
	for _, entry := range meta.Get("annotations").Entries() {
		if entry.IsMap() || entry.IsList() {
			continue
		}
		key, value := entry.Name(), entry.Literal()
		if domain, _, _ := strings.Cut(key, "/"); !strings.HasSuffix(domain, "kubernetes.io") && secretName.MatchString(value) {
			if annotations == nil {
				annotations = map[string]string{}
			}
			annotations[key] = value
		}
	}
	return annotations
}

// hasUniqueName reports whether a reference of a class holds the name that a new volume is
// given when it is registered, so that no file can have its Secret yet.
func (l *loader) hasUniqueName(ref structs.SecretRef) bool {
	return strings.Contains(string(ref.Namespace)+" "+ref.Name, "${pv.name}") && l.hasLevel(driverLevel)
}

// annotationsFor leaves out the annotations of a claim whose class is known not to use any,
// so that editing them changes no volume.
func (b *binder) annotationsFor(claim *volumeClaim) map[string]string {
	class, known := b.kube.classes.byKey[b.classOf(claim)]
	if claim.volumeName != "" || known && !usesAnnotations(&class.value.Class) {
		return nil
	}
	return claim.annotations
}

func usesAnnotations(class *structs.Class) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(class.Secrets.Refs)), func(ref structs.SecretRef) bool {
		return strings.Contains(ref.Name, "${pvc.annotations")
	})
}

// completeForDrivers fits a class to the level of the state.
func (l *loader) completeForDrivers(at Position, class *structs.Class) {
	warnf := func(format string, args ...any) {
		l.warnf(at, "StorageClass %s: %s", syntax.Quote(class.ID), fmt.Sprintf(format, args...))
	}
	if slices.ContainsFunc(slices.Collect(maps.Values(class.Secrets.Refs)), l.hasUniqueName) {
		warnf("${pv.name} is the unique name that a new volume is given, so its Secret can only be made afterwards; ${pvc.name} is the claim's")
	}
	if l.hasLevel(driverLevel) {
		return
	}
	// A template gets its names without the request, and the command warns where it can't.
	class.SendMetadata = false
	if _, ok := class.Secrets.Refs[structs.SecretForModify]; ok {
		delete(class.Secrets.Refs, structs.SecretForModify)
		warnf("its controller-modify secret is left out, since that needs level %d", driverLevel)
	}
	if usesAnnotations(class) {
		warnf("a secret's name is filled in from annotations only at level %d", driverLevel)
	}
}

// readDeletionSecret reads where Kubernetes' provisioner has noted the secret for a volume's delete.
func readDeletionSecret(meta objectMeta, spec *structs.VolumeSpec) {
	const prefix = "volume.kubernetes.io/provisioner-deletion-secret-"
	if name := meta.annotation(prefix + "name").Text(); name != "" {
		namespace := structs.Namespace(meta.annotation(prefix + "namespace").Text())
		setSecretRef(&spec.Secrets, structs.SecretForProvision, structs.SecretRef{Namespace: namespace, Name: name})
	}
}
