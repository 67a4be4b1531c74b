package spec

import (
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// volumeClaim is a PersistentVolumeClaim, or a template for one.
type volumeClaim struct {
	// spec is the volume to create if no PersistentVolume is bound. It lacks a key.
	spec       structs.VolumeSpec
	classGiven bool
	volumeName string
	uid        string
	selector   []structs.LabelRule
	labels     map[string]string
	// annotations go into the spec only if the class may need them.
	annotations map[string]string
	// unsupportedSource describes a dataSource that no CSI call can read from.
	unsupportedSource string
}

func (l *loader) readClaim(object syntax.Value) {
	claim := readVolumeClaim(object)
	meta := readNamedMeta(object, "PersistentVolumeClaim")
	key := structs.VolumeKey{Namespace: meta.namespace, ID: structs.VolumeID(meta.name)}
	l.kube.claims.add(l, l.at(object), "PersistentVolumeClaim "+syntax.Quote(key.ID), key, claim)
}

func readVolumeClaim(object syntax.Value) volumeClaim {
	v := specOf(object, syntax.Keys{
		Read: "accessModes volumeMode resources storageClassName volumeName selector dataSource dataSourceRef volumeAttributesClassName",
	})
	meta, resources := readMeta(object), v.Get("resources").Check(syntax.Keys{Read: "requests limits", Skipped: "claims"})
	claim := volumeClaim{volumeName: v.Get("volumeName").Text(), uid: meta.Get("uid").Text(), selector: readSelector(v.Get("selector"))}
	claim.spec.Capabilities, claim.annotations = readAccessModes(v), readAnnotations(meta)
	claim.spec.AttributesClass = structs.ClassID(v.Get("volumeAttributesClassName").Text())
	claim.labels = meta.StringMap("labels")
	claim.spec.Class, claim.classGiven = readClassName(meta, v)

	capacity := structs.CapacityRange{MinBytes: readStorage(resources.Get("requests")), MaxBytes: readStorage(resources.Get("limits"))}
	if capacity.MaxBytes > 0 && capacity.MinBytes > capacity.MaxBytes {
		resources.Failf("the request (%d bytes) is above the limit (%d bytes)", capacity.MinBytes, capacity.MaxBytes)
	}
	claim.spec.Capacity = capacity

	// Kubernetes copies each of the two keys to the other, so its output has both.
	source, ref := v.Get("dataSource"), v.Get("dataSourceRef")
	if len(source.Entries()) == 0 {
		source = ref
	} else if len(ref.Entries()) > 0 && (ref.Get("kind").Text() != source.Get("kind").Text() || ref.Get("name").Text() != source.Get("name").Text()) {
		ref.Failf("dataSource and dataSourceRef name different sources; keep one")
	}
	claim.readDataSource(source, meta.namespace)
	return claim
}

func (claim *volumeClaim) readDataSource(v syntax.Value, namespace structs.Namespace) {
	if len(v.Check(syntax.Keys{Read: "kind name namespace apiGroup"}).Entries()) == 0 {
		return
	}
	name, written, from := v.Get("name").Text(), v.Get("kind").Text(), structs.Namespace(v.Get("namespace").Text())
	switch kind, edits := syntax.Nearest(written, []string{"PersistentVolumeClaim", "VolumeSnapshot"}); {
	case name == "" || written == "":
		v.Failf("%s needs a kind and a name", v.Name())
	case edits > 2:
		claim.unsupportedSource = fmt.Sprintf("%s %s", syntax.Clip(written), syntax.Quote(name))
	case edits > 0:
		v.Get("kind").Failf("unknown kind %s; did you mean %q?", syntax.Quote(written), kind)
	case from != "" && from != namespace:
		claim.unsupportedSource = fmt.Sprintf("%s %s in namespace %s", kind, syntax.Quote(name), syntax.Quote(from))
	case kind == "VolumeSnapshot":
		claim.spec.Source.Snapshot = structs.SnapshotID(name)
	default:
		claim.spec.Source.Volume = structs.VolumeID(name)
	}
}

// match returns what the claim asks of a disk. Kubernetes creates none for a claim that
// names one, selects by label, or has "" as its class.
func (claim *volumeClaim) match() *structs.DiskMatch {
	return &structs.DiskMatch{
		Disk: structs.DiskID(claim.volumeName), Selector: claim.selector, UID: claim.uid, DefaultClass: !claim.classGiven,
		OrCreate: claim.volumeName == "" && len(claim.selector) == 0 && (!claim.classGiven || claim.spec.Class != ""),
	}
}

// onlyReads reports whether the claim's only mode is ReadOnlyMany.
func (claim *volumeClaim) onlyReads() bool {
	return len(claim.spec.Capabilities) == 1 && claim.spec.Capabilities[0].AccessMode.ReaderOnly()
}

// widest returns the claim's capability that allows the most sharing and serves the intent.
func (claim *volumeClaim) widest(intent structs.Intent) structs.Capability {
	for _, mode := range []structs.AccessMode{structs.MultiNodeMultiWriter, structs.MultiNodeReaderOnly, structs.SingleNodeMultiWriter, structs.SingleNodeSingleWriter} {
		at := slices.IndexFunc(claim.spec.Capabilities, func(c structs.Capability) bool { return c.AccessMode == mode })
		if at >= 0 && (intent == structs.IntentRead || !mode.ReaderOnly()) {
			return claim.spec.Capabilities[at]
		}
	}
	return claim.spec.Capabilities[0]
}

// servedBy reports whether the volume has all of the claim's modes.
func (claim *volumeClaim) servedBy(pv *persistentVolume) bool {
	return !slices.ContainsFunc(claim.spec.Capabilities, func(c structs.Capability) bool {
		return !slices.Contains(pv.spec.Capabilities, c)
	})
}
