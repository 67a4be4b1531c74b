package spec

import (
	"fmt"
	"maps"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// Missing is a Secret or a dataSource that a volume needs and the files don't
// hold. At most one of Secret, Volume and Snapshot is set; none is for a
// dataSource of a kind that volclaim can't fill a volume from.
type Missing struct {
	Warning
	Secret   structs.SecretRef
	Volume   structs.VolumeKey
	Snapshot structs.SnapshotKey
}

// addMissing lists each thing once, however many volumes need it.
func (l *loader) addMissing(at Position, missing Missing, format string, args ...any) {
	warning := Warning{at, printable(fmt.Sprintf(format, args...))}
	if missing == (Missing{}) {
		missing.Warning = warning
	}
	if !l.listedMissing[missing] {
		l.listedMissing[missing] = true
		missing.Warning = warning
		l.bundle.Missing = append(l.bundle.Missing, missing)
	}
}

// findMissing looks at volumes alone: a class that none uses needs no Secret.
func (l *loader) findMissing(templates []declaration[structs.VolumeSpec]) {
	for _, volume := range l.bundle.Volumes {
		l.findMissingOf(l.bundle.volumeAt[volume.Key()], volume)
	}
	for _, template := range templates {
		l.findMissingOf(template.at, template.value)
	}
}

func (l *loader) findMissingOf(at Position, volume structs.VolumeSpec) {
	if volume.Unavailable != "" {
		return
	}
	key := volume.Key()
	if id := volume.Source.Volume; id != "" {
		if source := (structs.VolumeKey{Namespace: key.Namespace, ID: id}); !l.volumes.has(source) {
			l.addMissing(at, Missing{Volume: source}, "volume %s is a clone of claim %s, which is not among the files", key, source)
		}
	}
	if id := volume.Source.Snapshot; id != "" {
		source := structs.SnapshotKey{Namespace: key.Namespace, ID: id}
		if _, declared := l.bundle.snapshotAt[source]; !declared {
			l.addMissing(at, Missing{Snapshot: source}, "volume %s is restored from snapshot %s, which has to be taken first", key, source)
		}
	}
	if volume.Match != nil {
		return
	}
	refs := volume.Secrets.Refs
	if class, ok := l.kube.classes.byKey[volume.Class]; ok && volume.Plugin == "" {
		at, refs = class.at, class.value.Fill(volume).Secrets.Refs
	}
	for _, use := range slices.Sorted(maps.Keys(refs)) {
		if ref := refs[use]; !l.kube.secrets.has(ref) {
			l.addMissing(at, Missing{Secret: ref}, "volume %s needs Secret %s, which is not among the files", key, ref)
		}
	}
}
