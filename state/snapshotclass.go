package state

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/structs"
)

func classKindOf(s *structs.VolumeSnapshot) structs.ClassKind {
	if len(s.Members) > 0 {
		return structs.ClassForGroupSnapshots
	}
	return structs.ClassForSnapshots
}

// snapshotClassFor returns the class that a snapshot names, or else the plugin's default.
func (t *txn) snapshotClassFor(s *structs.VolumeSnapshot, plugin structs.PluginID) *structs.Class {
	if s.Class != "" {
		return t.ClassOfKind(classKindOf(s), s.Class)
	}
	return t.defaultSnapshotClass(classKindOf(s), plugin)
}

func (t *txn) defaultSnapshotClass(kind structs.ClassKind, plugin structs.PluginID) *structs.Class {
	return classes.firstWith(t.tx, byDefault, keyOf(string(kind), string(plugin)))
}

func snapshotClassKey(s *structs.VolumeSnapshot) key {
	if s.Class == "" {
		return nil
	}
	return keyOf(string(classKindOf(s)), string(s.Class))
}

func applySnapshotClass(s *structs.VolumeSnapshot, class *structs.Class) {
	parameters := maps.Collect(maps.All(class.Parameters))
	maps.Copy(parameters, s.Parameters)
	s.Class, s.Parameters, s.Reclaim = class.ID, compacted(parameters), cmp.Or(s.Reclaim, class.Reclaim)
	s.Metadata = class.SendMetadata || namesSnapshot(s.Parameters)
	if s.SecretOrigin != structs.SecretsFromSpec && hasSecrets(class.Secrets) {
		s.Secrets, s.SecretOrigin = classSecretsFor(s, class), structs.SecretsFromClass
	}
}

// snapshotTemplate matches what a driver fills in from a snapshot's metadata, such as
// {{ .VolumeSnapshotName }} in a tag. Some drivers refuse the metadata unasked.
var snapshotTemplate = regexp.MustCompile(`(\$\{|\{\{)[^}]*[Vv]olume([Gg]roup)?[Ss]napshot`)

func namesSnapshot(parameters map[string]string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(parameters)), snapshotTemplate.MatchString)
}

// classSecretsFor fills in the templates of a class's secret references.
func classSecretsFor(s *structs.VolumeSnapshot, class *structs.Class) structs.Secrets {
	object := "${volumesnapshot"
	if class.Kind == structs.ClassForGroupSnapshots {
		object = "${volumegroupsnapshot"
	}
	names := strings.NewReplacer(object+".name}", string(s.Key.ID), object+".namespace}", string(s.Key.Namespace), object+"content.name}", s.CreateName)
	secrets := structs.Secrets{Inline: class.Secrets.Inline, Refs: maps.Clone(class.Secrets.Refs)}
	for use, ref := range secrets.Refs {
		secrets.Refs[use] = structs.SecretRef{Namespace: structs.Namespace(names.Replace(string(ref.Namespace))), Name: names.Replace(ref.Name)}
	}
	return secrets
}

// registerSnapshotClass also starts the snapshots that wait for the class, and gives its new
// secrets to those that have taken it.
func (t *txn) registerSnapshotClass(class *structs.Class) {
	old := t.ClassOfKind(class.Kind, class.ID)
	if former := t.defaultSnapshotClass(class.Kind, class.Plugin); former != nil && class.Default && former.ID != class.ID {
		t.putClass(changed(former, func(c *structs.Class) { c.Default = false }))
	}
	t.putClass(class)
	if old != nil && old.Plugin == class.Plugin && sameSecrets(old.Secrets, class.Secrets) {
		return
	}
	for s := range volumeSnapshots.scan(t.tx, byClass, keyOf(string(class.Kind), string(class.ID))) {
		switch {
		case s.State == structs.SnapshotPending:
			t.resumeSnapshot(s)
		case s.SecretOrigin != structs.SecretsFromSpec && s.Plugin == class.Plugin && hasSecrets(class.Secrets) && (old == nil || sameStorage(old, class)):
			s = changed(s, func(s *structs.VolumeSnapshot) { s.SecretOrigin = structs.SecretsFromClass })
			t.rotateSnapshotSecrets(s, classSecretsFor(s, class))
		}
	}
}
