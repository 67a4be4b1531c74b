package spec

import (
	"cmp"
	"strings"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// The kinds of Kubernetes' snapshot controller, and their groups.
const (
	snapshotKinds = "VolumeSnapshot VolumeSnapshotContent VolumeSnapshotClass " +
		"VolumeGroupSnapshot VolumeGroupSnapshotContent VolumeGroupSnapshotClass"
	snapshotAPI      = "snapshot.storage.k8s.io"
	groupSnapshotAPI = "groupsnapshot.storage.k8s.io"
)

// volumeSnapshot is a VolumeSnapshot or a VolumeGroupSnapshot.
type volumeSnapshot struct {
	spec structs.SnapshotSpec
	// content is the VolumeSnapshotContent of a snapshot that exists.
	content string
	// selects says that the volumes are the claims which the selector picks.
	selects  bool
	selector []structs.LabelRule
}

// snapshotContent is a VolumeSnapshotContent that has a handle, as the snapshot it belongs to.
type snapshotContent struct {
	name  string
	class structs.ClassID
	spec  structs.SnapshotSpec
}

func isSnapshotAPI(apiVersion string) bool {
	group, _, _ := strings.Cut(strings.TrimSpace(apiVersion), "/")
	return group == snapshotAPI || group == groupSnapshotAPI
}

func (l *loader) readSnapshotKind(v syntax.Value, kind string) {
	switch kind {
	case "VolumeSnapshot":
		l.readSnapshot(v)
	case "VolumeGroupSnapshot":
		l.readGroupSnapshot(v)
	case "VolumeSnapshotContent":
		l.readSnapshotContent(v)
	case "VolumeSnapshotClass":
		l.readSnapshotClass(v, kind, structs.ClassForSnapshots)
	case "VolumeGroupSnapshotClass":
		l.readSnapshotClass(v, kind, structs.ClassForGroupSnapshots)
	default:
		v.Warnf("a %s is skipped: import each of its snapshots with a VolumeSnapshotContent", kind)
	}
}

func (l *loader) readSnapshot(object syntax.Value) {
	const kind = "VolumeSnapshot"
	v := specOf(object, syntax.Keys{Read: "source volumeSnapshotClassName snapshotClassName snapshotContentName"})
	// The first version of the API named the claim by kind and name.
	source := v.Get("source").Check(syntax.Keys{Read: "persistentVolumeClaimName volumeSnapshotContentName name", Skipped: "kind apiGroup"})
	s := volumeSnapshot{content: cmp.Or(source.Get("volumeSnapshotContentName").Text(), v.Get("snapshotContentName").Text())}
	s.spec.Volume = structs.VolumeID(source.Get("persistentVolumeClaimName", "name").Text())
	s.spec.Class = structs.ClassID(v.Get("volumeSnapshotClassName", "snapshotClassName").Text())
	if (s.spec.Volume == "") == (s.content == "") {
		source.Failf("the %s needs either a persistentVolumeClaimName or a volumeSnapshotContentName as its source", kind)
	}
	l.declareSnapshot(object, kind, s)
}

func (l *loader) readGroupSnapshot(object syntax.Value) {
	const kind = "VolumeGroupSnapshot"
	v := specOf(object, syntax.Keys{Read: "source volumeGroupSnapshotClassName"})
	source := v.Get("source").Check(syntax.Keys{Read: "selector volumeGroupSnapshotContentName"})
	switch {
	case source.Has("selector"):
		s := volumeSnapshot{selects: true, selector: readSelector(source.Get("selector"))}
		s.spec.Class = structs.ClassID(v.Get("volumeGroupSnapshotClassName").Text())
		l.declareSnapshot(object, kind, s)
	case source.Has("volumeGroupSnapshotContentName"):
		source.Warnf("a %s of one that exists is skipped: import each of its snapshots with a VolumeSnapshotContent", kind)
	default:
		source.Failf("the %s needs a selector as its source", kind)
	}
}

// declareSnapshot takes an object whose status names a content for one that Kubernetes has
// taken already. Taking it now would put other data under its name.
func (l *loader) declareSnapshot(object syntax.Value, kind string, s volumeSnapshot) {
	meta := readNamedMeta(object, kind)
	s.spec.Namespace, s.spec.ID = meta.namespace, structs.SnapshotID(meta.name)
	s.content = cmp.Or(s.content, object.Get("status").Get("boundVolumeSnapshotContentName", "boundVolumeGroupSnapshotContentName").Text())
	l.kube.snapshots.add(l, l.at(object), "snapshot "+s.spec.Key().String(), s.spec.Key(), s)
}

func (l *loader) readSnapshotContent(object syntax.Value) {
	const kind = "VolumeSnapshotContent"
	v := specOf(object, syntax.Keys{
		Read:    "driver deletionPolicy source volumeSnapshotRef volumeSnapshotClassName snapshotClassName",
		Skipped: "sourceVolumeMode csiVolumeSnapshotSource persistentVolumeRef",
	})
	meta, ref := readNamedMeta(object, kind), v.Get("volumeSnapshotRef").Check(syntax.Keys{Read: "name namespace", Partial: true})
	source := v.Get("source").Check(syntax.Keys{Read: "snapshotHandle volumeHandle"})
	spec := structs.SnapshotSpec{
		Namespace: structs.Namespace(ref.Get("namespace").Text()).OrDefault(), ID: structs.SnapshotID(ref.Get("name").Text()),
		Plugin: structs.PluginID(v.Get("driver").Text()), Reclaim: readDeletionPolicy(v),
		ExternalID: structs.ExternalID(cmp.Or(source.Get("snapshotHandle").Text(), object.Get("status").Get("snapshotHandle").Text())),
	}
	if name := meta.annotation("snapshot.storage.kubernetes.io/deletion-secret-name").Text(); name != "" {
		namespace := structs.Namespace(meta.annotation("snapshot.storage.kubernetes.io/deletion-secret-namespace").Text())
		setSecretRef(&spec.Secrets, structs.SecretForSnapshot, structs.SecretRef{Namespace: cmp.Or(namespace, spec.Namespace), Name: name})
	}
	switch {
	case spec.ExternalID == "":
		v.Warnf("%s %s is skipped: it has no snapshotHandle, so it names no snapshot that exists", kind, syntax.Quote(meta.name))
	case spec.ID == "" || spec.Plugin == "":
		v.Failf("%s %s needs a driver, and a name under volumeSnapshotRef", kind, syntax.Quote(meta.name))
	case l.valid(l.at(object), spec.Validate()):
		content := snapshotContent{meta.name, structs.ClassID(v.Get("volumeSnapshotClassName", "snapshotClassName").Text()), spec}
		l.kube.contents.add(l, l.at(object), "the content of snapshot "+spec.Key().String(), spec.Key(), content)
	}
}

func readDeletionPolicy(v syntax.Value) structs.ReclaimPolicy {
	return structs.ReclaimPolicy(strings.ToLower(syntax.Word(v.Get("deletionPolicy"), "Delete", "Retain")))
}

// resolveSnapshots adds the snapshots to the bundle, once the claims and workloads are in it.
func (l *loader) resolveSnapshots() {
	for _, key := range l.kube.contents.keys {
		l.addSnapshot(l.kube.contents.byKey[key].at, l.importOf(l.kube.contents.byKey[key].value))
	}
	var claims *labelledClaims
	for _, key := range l.kube.snapshots.keys {
		at, s := l.kube.snapshots.byKey[key].at, l.kube.snapshots.byKey[key].value
		content, imported := l.kube.contents.byKey[key]
		switch {
		case imported && s.content != "" && s.content != content.value.name:
			l.failf(at, "snapshot %s names the content %s, but the one at %s is meant for it", key, syntax.Quote(s.content), content.at)
		case imported:
		case s.content != "" && s.selects:
			l.warnf(at, "group snapshot %s is skipped: it was taken elsewhere; import each of its snapshots with a VolumeSnapshotContent", key)
		case s.content != "":
			l.addMissing(at, Missing{Snapshot: key}, "snapshot %s is VolumeSnapshotContent %s, and the files have none of that name that is meant for it",
				key, syntax.Quote(s.content))
		case s.selects:
			if claims == nil {
				claims = l.labelClaims()
			}
			if s.spec.Volumes = claims.selected(at, key, s.selector); len(s.spec.Volumes) > 0 {
				l.addSnapshot(at, s.spec)
			}
		default:
			l.addSnapshot(at, s.spec)
		}
	}
}

// importOf gives a content that names no secret the one of its class, if that is among the files.
func (l *loader) importOf(content snapshotContent) structs.SnapshotSpec {
	spec := content.spec
	class := l.kube.otherClasses.byKey[classKey{structs.ClassForSnapshots, cmp.Or(content.class, l.kube.snapshots.byKey[spec.Key()].value.spec.Class)}].value
	if ref, ok := class.Secrets.Ref(structs.SecretForSnapshot); ok && len(spec.Secrets.Refs) == 0 && class.Plugin == spec.Plugin {
		names := strings.NewReplacer("${volumesnapshot.name}", string(spec.ID), "${volumesnapshot.namespace}", string(spec.Namespace),
			"${volumesnapshotcontent.name}", content.name)
		setSecretRef(&spec.Secrets, structs.SecretForSnapshot,
			structs.SecretRef{Namespace: structs.Namespace(names.Replace(string(ref.Namespace))), Name: names.Replace(ref.Name)})
	}
	return spec
}

func (l *loader) addSnapshot(at Position, spec structs.SnapshotSpec) {
	if !l.valid(at, spec.Validate()) {
		return
	}
	if !l.hasLevel(driverLevel) {
		l.warnf(at, "snapshot %s is skipped: a VolumeSnapshot and its like need level %d", spec.Key(), driverLevel)
		return
	}
	l.bundle.Snapshots, l.bundle.snapshotAt[spec.Key()] = append(l.bundle.Snapshots, spec), at
	for _, volume := range spec.Volumes {
		l.bundle.snapshotAt[structs.SnapshotKey{Namespace: spec.Namespace, ID: spec.MemberID(volume)}] = at
	}
	l.findMissingSecretOf(at, &spec)
}

func (l *loader) findMissingSecretOf(at Position, spec *structs.SnapshotSpec) {
	secrets, kind := spec.Secrets, structs.ClassForSnapshots
	if len(spec.Volumes) > 0 {
		kind = structs.ClassForGroupSnapshots
	}
	if class, ok := l.kube.otherClasses.byKey[classKey{kind, spec.Class}]; ok {
		at, secrets = class.at, class.value.Secrets
	}
	ref, needed := secrets.Ref(structs.SecretForSnapshot)
	// The state fills in a template, and the call then says if there is no such secret.
	if needed && !strings.Contains(string(ref.Namespace)+ref.Name, "${") && !l.kube.secrets.has(ref) {
		l.addMissing(at, Missing{Secret: ref}, "snapshot %s needs Secret %s, which is not among the files", spec.Key(), ref)
	}
}
