package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

const (
	// noProvisioner marks a class that only groups existing volumes.
	noProvisioner = "kubernetes.io/no-provisioner"
	// reservedPrefix starts the parameters that are meant for the orchestrator.
	reservedPrefix = "csi.storage.k8s.io/"
)

// storageClass is a StorageClass.
type storageClass struct {
	structs.Class
	created string
}

// csiDriver returns the CSI driver that has replaced an in-tree provisioner, and
// any other name as it is.
func csiDriver(provisioner string) structs.PluginID {
	switch provisioner {
	case "kubernetes.io/gce-pd":
		return "pd.csi.storage.gke.io"
	case "kubernetes.io/aws-ebs":
		return "ebs.csi.aws.com"
	case "kubernetes.io/azure-disk":
		return "disk.csi.azure.com"
	case "kubernetes.io/azure-file":
		return "file.csi.azure.com"
	case "kubernetes.io/cinder":
		return "cinder.csi.openstack.org"
	case "kubernetes.io/vsphere-volume":
		return "csi.vsphere.vmware.com"
	case "kubernetes.io/portworx-volume":
		return "pxd.portworx.com"
	}
	return structs.PluginID(provisioner)
}

func (c *collector) readStorageClass(v syntax.Value) {
	v.Check(syntax.Keys{
		Read:    "apiVersion kind metadata provisioner parameters mountOptions reclaimPolicy volumeBindingMode allowedTopologies",
		Skipped: "allowVolumeExpansion",
	})
	meta, provisioner := readNamedMeta(v, "StorageClass"), v.Get("provisioner").Text()
	class := structs.Class{
		ID: structs.ClassID(meta.name),
		Default: meta.annotation("storageclass.kubernetes.io/is-default-class").Bool() ||
			meta.annotation("storageclass.beta.kubernetes.io/is-default-class").Bool(),
		Plugin:     csiDriver(provisioner),
		Parameters: v.StringMap("parameters"),
		Mount:      structs.MountOptions{Flags: readMountFlags(v.Get("mountOptions"))},
		Topologies: c.readAllowedTopologies(v.Get("allowedTopologies")),
		Reclaim:    structs.ReclaimPolicy(strings.ToLower(syntax.Word(v.Get("reclaimPolicy"), "Delete", "Retain"))),
	}
	switch syntax.Word(v.Get("volumeBindingMode"), "Immediate", "WaitForFirstConsumer") {
	case "Immediate":
		class.Binding = structs.BindImmediately
	case "WaitForFirstConsumer":
		class.Binding = structs.BindOnFirstUse
	}
	takeReservedParameters(&class, string(class.Plugin) != provisioner)
	if provisioner == "" {
		v.Failf("StorageClass %s needs a provisioner", syntax.Quote(class.ID))
	}
	if c.valid(c.at(v), class.Validate()) {
		c.kube.classes.add(c, c.at(v), "StorageClass "+syntax.Quote(class.ID), class.ID,
			storageClass{class, meta.Get("creationTimestamp").Text()})
	}
}

// takeReservedParameters moves the file system and the secrets out of the
// parameters, since a plugin refuses a key that it doesn't know.
func takeReservedParameters(class *structs.Class, inTree bool) {
	parameters := class.Parameters
	for word, use := range map[string]structs.SecretUse{
		"provisioner": structs.SecretForProvision, "controller-publish": structs.SecretForAttach,
		"node-stage": structs.SecretForStage, "node-publish": structs.SecretForPublish,
		"controller-expand": structs.SecretForExpand, "node-expand": structs.SecretForNodeExpand,
	} {
		if name := parameters[reservedPrefix+word+"-secret-name"]; name != "" {
			namespace := cmp.Or(parameters[reservedPrefix+word+"-secret-namespace"], "${pvc.namespace}")
			setSecretRef(&class.Secrets, use, structs.SecretRef{Namespace: structs.Namespace(namespace), Name: name})
		}
	}
	class.Mount.FSType = cmp.Or(parameters[reservedPrefix+"fstype"], parameters["fsType"], parameters["fstype"])
	maps.DeleteFunc(parameters, func(key, _ string) bool {
		return strings.HasPrefix(key, reservedPrefix) || inTree && strings.EqualFold(key, "fstype")
	})
}

// addClasses adds the classes to the bundle, and returns the default one or "".
// Of several defaults it takes the newest, then the first by name, as Kubernetes does.
func (c *collector) addClasses() structs.ClassID {
	var defaults []storageClass
	for _, id := range c.kube.classes.keys {
		if class := c.kube.classes.byKey[id].value; class.Default {
			defaults = append(defaults, class)
		}
	}
	var chosen structs.ClassID
	if len(defaults) > 0 {
		chosen = slices.MinFunc(defaults, func(a, b storageClass) int {
			return cmp.Or(cmp.Compare(b.created, a.created), cmp.Compare(a.ID, b.ID))
		}).ID
	}
	for _, id := range c.kube.classes.keys {
		declared := c.kube.classes.byKey[id]
		class := declared.value.Class
		if class.Default && id != chosen {
			c.warnf(declared.at, "several classes are marked as the default; %s is taken, not %s", chosen, id)
			class.Default = false
		}
		if class.Plugin != noProvisioner {
			c.bundle.Classes = append(c.bundle.Classes, class)
			c.bundle.classAt[id] = declared.at
		}
	}
	return chosen
}
