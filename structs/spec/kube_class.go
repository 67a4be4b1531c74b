package spec

import (
	"cmp"
	"strings"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

const (
	// noProvisioner marks a class that only groups existing volumes.
	noProvisioner = "kubernetes.io/no-provisioner"
	// metadataAnnotation, if false, suits a driver that refuses Kubernetes' names for a volume.
	metadataAnnotation = "volclaim/send-metadata"
)

// storageClass is a StorageClass.
type storageClass struct {
	structs.Class
	// created is the creationTimestamp, which as RFC 3339 in UTC sorts as text.
	created string
	// allowed becomes the class's topologies once all files are read.
	allowed []nodeTerm
}

func (l *loader) readStorageClass(v syntax.Value) {
	v.Check(syntax.Keys{
		Read:    "apiVersion kind metadata provisioner parameters mountOptions reclaimPolicy volumeBindingMode allowedTopologies",
		Skipped: "allowVolumeExpansion",
	})
	meta, provisioner := readNamedMeta(v, "StorageClass"), v.Get("provisioner").Text()
	class := structs.Class{
		ID: structs.ClassID(meta.name),
		Default: meta.annotation("storageclass.kubernetes.io/is-default-class").Bool() ||
			meta.annotation("storageclass.beta.kubernetes.io/is-default-class").Bool(),
		Plugin:     cmp.Or(csiDrivers[provisioner], structs.PluginID(provisioner)),
		Parameters: v.StringMap("parameters"),
		Mount:      structs.MountOptions{Flags: readMountFlags(v.Get("mountOptions"))},
		Reclaim:    structs.ReclaimPolicy(strings.ToLower(syntax.Word(v.Get("reclaimPolicy"), "Delete", "Retain"))),
	}
	switch syntax.Word(v.Get("volumeBindingMode"), "Immediate", "WaitForFirstConsumer") {
	case "Immediate":
		class.Binding = structs.BindImmediately
	case "WaitForFirstConsumer":
		class.Binding = structs.BindOnFirstUse
	}
	inTree, allowed := string(class.Plugin) != provisioner, readTerms(v.Get("allowedTopologies"), "matchLabelExpressions", "")
	if inTree {
		zones := takeZoneParameters(&class)
		if len(zones) > 0 && len(allowed) > 0 {
			v.Failf("StorageClass %s has both allowedTopologies and a zone parameter; keep one", syntax.Quote(class.ID))
		}
		allowed = translateTerms(class.Plugin, allowed, zones)
	}
	takeReservedParameters(v.Get("parameters"), &class, inTree)
	send := meta.annotation(metadataAnnotation)
	class.SendMetadata = provisioner != noProvisioner && (!send.Present() || send.Bool())
	if provisioner == "" {
		v.Failf("StorageClass %s needs a provisioner", syntax.Quote(class.ID))
	}
	if l.valid(l.at(v), class.Validate()) {
		l.kube.classes.add(l, l.at(v), "StorageClass "+syntax.Quote(class.ID), class.ID,
			storageClass{class, meta.Get("creationTimestamp").Text(), allowed})
	}
}

// completeClasses gives the classes what depends on other files or on the state.
func (l *loader) completeClasses() {
	l.kube.classes.update(func(at Position, class *storageClass) {
		class.Topologies = l.topologiesOf(at, class.Plugin, class.allowed)
		l.completeForDrivers(at, &class.Class)
	})
}

// addClasses adds the classes to the bundle, and returns the default one or "".
// Of several defaults it takes the newest, then the first by name, as Kubernetes does.
func (l *loader) addClasses() structs.ClassID {
	var chosen storageClass
	for _, declared := range l.kube.classes.byKey {
		class := declared.value
		if class.Default && (chosen.ID == "" || class.created > chosen.created || class.created == chosen.created && class.ID < chosen.ID) {
			chosen = class
		}
	}
	for _, id := range l.kube.classes.keys {
		declared := l.kube.classes.byKey[id]
		class := declared.value.Class
		if class.Default && id != chosen.ID {
			l.warnf(declared.at, "several classes are marked as the default; %s is taken, not %s", chosen.ID, id)
			class.Default = false
		}
		if class.Plugin == noProvisioner && l.hasLevel(bindingLevel) {
			class.Plugin, class.Static = "", true
		}
		if class.Plugin != noProvisioner {
			l.bundle.Classes = append(l.bundle.Classes, class)
			l.bundle.classAt[id] = declared.at
		}
	}
	return chosen.ID
}
