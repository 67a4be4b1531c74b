package spec

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// Kubernetes once had storage code of its own, "in tree". It now translates such volumes
// and classes for the CSI driver that replaced that code, and this file does the same.

const (
	gceDriver   structs.PluginID = "pd.csi.storage.gke.io"
	ebsDriver   structs.PluginID = "ebs.csi.aws.com"
	azureDriver structs.PluginID = "disk.csi.azure.com"
)

// csiDrivers holds the CSI driver that has replaced each in-tree provisioner.
var csiDrivers = map[string]structs.PluginID{
	"kubernetes.io/gce-pd":          gceDriver,
	"kubernetes.io/aws-ebs":         ebsDriver,
	"kubernetes.io/azure-disk":      azureDriver,
	"kubernetes.io/azure-file":      "file.csi.azure.com",
	"kubernetes.io/cinder":          "cinder.csi.openstack.org",
	"kubernetes.io/vsphere-volume":  "csi.vsphere.vmware.com",
	"kubernetes.io/portworx-volume": "pxd.portworx.com",
}

// zoneKeys holds the topology key under which a driver reports a node's zone.
var zoneKeys = map[structs.PluginID]string{
	gceDriver:                  "topology.gke.io/zone",
	ebsDriver:                  "topology.ebs.csi.aws.com/zone",
	azureDriver:                "topology.disk.csi.azure.com/zone",
	"cinder.csi.openstack.org": "topology.cinder.csi.openstack.org/zone",
}

// The labels that Kubernetes itself gives to nodes and disks, each in two spellings.
var (
	zoneLabels   = []string{"failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"}
	regionLabels = []string{"failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"}
)

// labelledZones returns the zones in a disk's labels. One that has several joins them with __.
func labelledZones(labels map[string]string) []string {
	if label := cmp.Or(labels[zoneLabels[0]], labels[zoneLabels[1]]); label != "" {
		return strings.Split(label, "__")
	}
	return nil
}

// translateTerms puts the rules on zones under the driver's key. A term that has none is
// limited to the given zones, if there are any.
func translateTerms(plugin structs.PluginID, terms []nodeTerm, zones []string) []nodeTerm {
	key := zoneKeys[plugin]
	if key == "" {
		return terms
	}
	if len(terms) == 0 && len(zones) > 0 {
		terms = []nodeTerm{{rules: map[string][]requirement{}}}
	}
	for _, term := range terms {
		rules := slices.Concat(term.rules[key], term.rules[zoneLabels[0]], term.rules[zoneLabels[1]])
		if len(rules) == 0 && len(zones) > 0 {
			rules = []requirement{{key, operatorIn, slices.Clone(zones)}}
		}
		if len(rules) == 0 {
			continue
		}
		for _, r := range rules {
			for i, zone := range r.values {
				// Where Azure has no zones, the label is a number and the driver reports "".
				if plugin == azureDriver && strings.Trim(zone, "0123456789") == "" {
					r.values[i] = ""
				}
			}
		}
		// The drivers report no region, and a zone implies one.
		maps.DeleteFunc(term.rules, func(label string, _ []requirement) bool {
			return slices.Contains(zoneLabels, label) || slices.Contains(regionLabels, label)
		})
		term.rules[key] = rules
	}
	return terms
}

// takeZoneParameters removes zone and zones from an in-tree class's parameters, and
// returns the zones that they name.
func takeZoneParameters(class *structs.Class) []string {
	if zoneKeys[class.Plugin] == "" {
		return nil
	}
	var zones []string
	for _, key := range slices.Sorted(maps.Keys(class.Parameters)) {
		if strings.EqualFold(key, "zone") || strings.EqualFold(key, "zones") {
			zones = append(zones, strings.Fields(strings.ReplaceAll(class.Parameters[key], ",", " "))...)
			delete(class.Parameters, key)
		}
	}
	return zones
}

// gceZone matches a zone such as europe-west1-c, and captures its region.
var gceZone = regexp.MustCompile(`^([^-]+-[^-]+)-[^-]+$`)

// gceDiskID returns the ID by which the driver knows a disk, and false if the zones
// aren't of one region. The driver fills in what is UNSPECIFIED.
func gceDiskID(name structs.ExternalID, zones []string) (structs.ExternalID, bool) {
	place := "zones/" + cmp.Or(strings.Join(zones, ""), "UNSPECIFIED")
	if len(zones) > 1 {
		region := gceZone.ReplaceAllString(zones[0], "$1")
		if slices.ContainsFunc(zones, func(zone string) bool {
			return !gceZone.MatchString(zone) || gceZone.ReplaceAllString(zone, "$1") != region
		}) {
			return "", false
		}
		place = "regions/" + region
	}
	return structs.ExternalID("projects/UNSPECIFIED/"+place+"/disks/") + name, true
}

// translateGCEDisk gives a gcePersistentDisk the driver's ID in place of its name.
//
// The first release stored the bare name, and a state takes another ID for another disk.
// So a disk keeps the form that it is stored under, and at level 1, where older builds
// may apply the same file, every disk keeps its name.
func (l *loader) translateGCEDisk(at Position, pv *persistentVolume) {
	name := pv.spec.ExternalID
	id, ok := gceDiskID(name, labelledZones(pv.labels))
	withoutZone, _ := gceDiskID(name, nil)
	switch {
	case !ok:
		l.failf(at, "the zone label of PersistentVolume %s must name zones of one region", syntax.Quote(pv.name))
	case !l.hasLevel(driverLevel):
		l.warnf(at, "gcePersistentDisk %s keeps its name as its ID: the driver's form, %s, needs level %d",
			syntax.Quote(name), syntax.Quote(id), driverLevel)
	case l.storedGCEDisks()[name]:
		l.warnOfBareName(at, name, id)
	case l.storedGCEDisks()[withoutZone]:
		pv.spec.ExternalID = withoutZone
	default:
		pv.spec.ExternalID = id
	}
}

// gceHandle matches the driver's ID for a disk, and captures its project and its name.
var gceHandle = regexp.MustCompile(`^projects/([^/]+)/(?:zones|regions)/[^/]+/disks/([^/]+)$`)

// recogniseGCEDisk keeps a disk that is stored under its bare name from becoming a second
// volume, with writers of its own, when a file gives the driver's ID for it.
func (l *loader) recogniseGCEDisk(at Position, pv *persistentVolume) {
	id := pv.spec.ExternalID
	parts := gceHandle.FindStringSubmatch(string(id))
	if parts == nil || l.storedGCEDisks()[id] {
		return
	}
	switch project, name := parts[1], structs.ExternalID(parts[2]); {
	case !l.storedGCEDisks()[name]:
	case project == "UNSPECIFIED":
		pv.spec.ExternalID = name
		l.warnOfBareName(at, name, id)
	default:
		l.warnf(at, "%s may be the GCE disk that is stored as %s, whose project isn't known; they count as two disks", syntax.Quote(id), syntax.Quote(name))
	}
}

func (l *loader) warnOfBareName(at Position, name, id structs.ExternalID) {
	l.warnf(at, "GCE disk %s is stored under its name, and keeps that as its ID; "+
		"for the driver's form, %s, delete its volume, remove the disk and apply the file again", syntax.Quote(name), syntax.Quote(id))
}

func (l *loader) storedGCEDisks() map[structs.ExternalID]bool {
	if l.kube.gceDisks == nil {
		l.kube.gceDisks = map[structs.ExternalID]bool{}
		for v := range l.options.State.VolumesOfPlugin(gceDriver) {
			l.kube.gceDisks[v.Status.ExternalID] = true
		}
		for d := range l.options.State.Disks() {
			if d.Spec.Volume.Plugin == gceDriver && d.State == structs.DiskReleased {
				l.kube.gceDisks[d.Spec.Volume.ExternalID] = true
			}
		}
	}
	return l.kube.gceDisks
}
