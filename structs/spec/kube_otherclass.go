package spec

import (
	"cmp"
	"strings"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// classKey names a class that isn't a StorageClass.
type classKey struct {
	kind structs.ClassKind
	id   structs.ClassID
}

func (l *loader) readAttributesClass(v syntax.Value) {
	v.Check(syntax.Keys{Read: "apiVersion kind metadata driverName parameters"})
	l.declareClass(v, "VolumeAttributesClass", "driverName", structs.Class{Kind: structs.ClassForAttributes, Parameters: v.StringMap("parameters")})
}

func (l *loader) readSnapshotClass(v syntax.Value, kind string, classKind structs.ClassKind) {
	v.Check(syntax.Keys{Read: "apiVersion kind metadata driver snapshotter parameters deletionPolicy"})
	word, annotation := "snapshotter", "snapshot.storage.kubernetes.io/is-default-class"
	if classKind == structs.ClassForGroupSnapshots {
		word, annotation = "group-snapshotter", "group"+annotation
	}
	class := structs.Class{Kind: classKind, Default: readMeta(v).annotation(annotation).Bool(), Reclaim: readDeletionPolicy(v), Parameters: v.StringMap("parameters")}
	class.SendMetadata = readMeta(v).annotation(metadataAnnotation).Bool()
	var ref, list structs.SecretRef
	for _, entry := range v.Get("parameters").Entries() {
		key, reserved := strings.CutPrefix(entry.Name(), reservedPrefix)
		if !reserved {
			continue
		}
		switch key {
		case word + "-secret-name":
			ref.Name = entry.Text()
		case word + "-secret-namespace":
			ref.Namespace = structs.Namespace(entry.Text())
		case word + "-list-secret-name", word + "-get-secret-name":
			list.Name = entry.Text()
		case word + "-list-secret-namespace", word + "-get-secret-namespace":
			list.Namespace = structs.Namespace(entry.Text())
		default:
			entry.Failf("unknown parameter %s; a %s has only the keys of its secrets under %s", syntax.Quote(entry.Name()), kind, reservedPrefix)
		}
		delete(class.Parameters, entry.Name())
	}
	// One secret serves all calls about a snapshot. That for listing may not be able to delete.
	if ref == (structs.SecretRef{}) && list.Name != "" && list.Namespace != "" {
		ref = list
	}
	if (ref.Name == "") != (ref.Namespace == "") {
		v.Get("parameters").Failf("%[1]s%[2]s-secret-name and %[1]s%[2]s-secret-namespace go together", reservedPrefix, word)
	} else if ref.Name != "" {
		checkSnapshotTemplates(v.Get("parameters"), ref, strings.ToLower(strings.TrimSuffix(kind, "Class")))
		setSecretRef(&class.Secrets, structs.SecretForSnapshot, ref)
	}
	// The first version of the API called the driver the snapshotter.
	class.Plugin = structs.PluginID(v.Get("snapshotter").Text())
	l.declareClass(v, kind, "driver", class)
}

// checkSnapshotTemplates keeps the snapshot's name out of the secret's namespace, as
// Kubernetes does: a user chooses it, and could lead the class to another's secret.
func checkSnapshotTemplates(at syntax.Value, ref structs.SecretRef, object string) {
	known := strings.NewReplacer("${"+object+"content.name}", "", "${"+object+".namespace}", "")
	if strings.Contains(known.Replace(string(ref.Namespace)+strings.ReplaceAll(ref.Name, "${"+object+".name}", "")), "${") {
		at.Failf("the secret has an unknown template; there are ${%[1]s.namespace}, ${%[1]scontent.name}, and in its name ${%[1]s.name}", object)
	}
}

func (l *loader) declareClass(v syntax.Value, kind, driverKey string, class structs.Class) {
	class.ID, class.Plugin = structs.ClassID(readNamedMeta(v, kind).name), cmp.Or(structs.PluginID(v.Get(driverKey).Text()), class.Plugin)
	if class.Plugin == "" {
		v.Failf("%s %s needs a %s", kind, syntax.Quote(class.ID), driverKey)
	}
	if l.valid(l.at(v), class.Validate()) {
		l.kube.otherClasses.add(l, l.at(v), kind+" "+syntax.Quote(class.ID), classKey{class.Kind, class.ID}, class)
	}
}

// addOtherClasses leaves them out for a state that can't store them. What would have used
// one then warns.
func (l *loader) addOtherClasses() {
	type role struct {
		kind   structs.ClassKind
		plugin structs.PluginID
	}
	defaults := map[role]structs.ClassID{}
	for _, key := range l.kube.otherClasses.keys {
		at, class := l.kube.otherClasses.byKey[key].at, l.kube.otherClasses.byKey[key].value
		if !l.hasLevel(driverLevel) {
			return
		}
		if first, taken := defaults[role{class.Kind, class.Plugin}]; class.Default && taken {
			l.warnf(at, "several classes are marked as the default for these snapshots; %s is taken, not %s", first, class.ID)
			class.Default = false
		} else if class.Default {
			defaults[role{class.Kind, class.Plugin}] = class.ID
		}
		l.bundle.OtherClasses, l.bundle.otherClassAt[key] = append(l.bundle.OtherClasses, class), at
	}
}

// dropAttributesClasses lets claims that name one work without it where the state is too old.
func (l *loader) dropAttributesClasses() {
	drop := func(at Position, claim *volumeClaim) {
		if claim != nil && claim.spec.AttributesClass != "" && !l.hasLevel(driverLevel) {
			l.warnf(at, "volumeAttributesClassName %s is skipped: it needs level %d", claim.spec.AttributesClass, driverLevel)
			claim.spec.AttributesClass = ""
		}
	}
	for _, key := range l.kube.claims.keys {
		declared := l.kube.claims.byKey[key]
		drop(declared.at, &declared.value)
		l.kube.claims.byKey[key] = declared
	}
	for _, key := range l.kube.workloads.keys {
		declared := l.kube.workloads.byKey[key]
		for _, v := range declared.value.volumes {
			drop(declared.at, v.template)
		}
	}
}
