package spec

import (
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

var fsGroupPolicies = map[string]structs.FSGroupPolicy{
	"ReadWriteOnceWithFSType": structs.FSGroupSingleNode, "File": structs.FSGroupAlways, "None": structs.FSGroupNever,
}

func (l *loader) readDriver(object syntax.Value) {
	v := specOf(object, syntax.Keys{
		Read: "attachRequired podInfoOnMount fsGroupPolicy volumeLifecycleModes tokenRequests requiresRepublish",
		// These tell Kubernetes what volclaim asks the plugin, or matter only beside what gets a warning.
		Skipped: "storageCapacity nodeAllocatableUpdatePeriodSeconds preventPodSchedulingIfMissing seLinuxMount serviceAccountTokenInSecrets",
	})
	driver := structs.Driver{
		Plugin:        structs.PluginID(readNamedMeta(object, "CSIDriver").name),
		SkipAttach:    v.Get("attachRequired").Present() && !v.Get("attachRequired").Bool(),
		PodInfo:       v.Get("podInfoOnMount").Bool(),
		FSGroupPolicy: fsGroupPolicies[syntax.Word(v.Get("fsGroupPolicy"), "ReadWriteOnceWithFSType", "File", "None")],
		Lifecycle:     readLifecycle(v.Get("volumeLifecycleModes")),
	}
	if tokens := v.Get("tokenRequests"); len(tokens.Items()) > 0 {
		tokens.Warnf("tokenRequests is skipped: volclaim has no service accounts, so the plugin gets no tokens")
	}
	if republish := v.Get("requiresRepublish"); republish.Bool() {
		republish.Warnf("requiresRepublish is skipped: a volume is published once for each mount")
	}
	if l.valid(l.at(object), driver.Validate()) {
		l.kube.drivers.add(l, l.at(object), "CSIDriver "+syntax.Quote(driver.Plugin), driver.Plugin, driver)
	}
}

// readLifecycle takes a list that is absent or empty as Persistent, as Kubernetes does.
func readLifecycle(modes syntax.Value) structs.Lifecycle {
	listed := map[string]bool{}
	for _, mode := range modes.OneOrMany() {
		listed[syntax.Word(mode, "Persistent", "Ephemeral")] = true
	}
	switch {
	case !listed["Ephemeral"]:
		return structs.LifecyclePersistent
	case !listed["Persistent"]:
		return structs.LifecycleInline
	}
	return ""
}

func (l *loader) addDrivers() {
	for _, id := range l.kube.drivers.keys {
		if declared := l.kube.drivers.byKey[id]; l.hasLevel(driverLevel) {
			l.bundle.Drivers = append(l.bundle.Drivers, declared.value)
		} else {
			l.warnf(declared.at, "CSIDriver %s is skipped: it needs level %d", syntax.Quote(id), driverLevel)
		}
	}
	for _, id := range l.kube.classes.keys {
		l.warnOfLifecycle(l.kube.classes.byKey[id].at, l.kube.classes.byKey[id].value.Plugin, structs.LifecyclePersistent)
	}
	for _, name := range l.kube.volumes.keys {
		l.warnOfLifecycle(l.kube.volumes.byKey[name].at, l.kube.volumes.byKey[name].value.spec.Plugin, structs.LifecyclePersistent)
	}
}

// warnOfLifecycle only warns where Kubernetes would refuse the mount, since drivers ship
// examples of a kind that their own CSIDriver leaves out.
func (l *loader) warnOfLifecycle(at Position, plugin structs.PluginID, used structs.Lifecycle) {
	if plugin == "" || !l.hasLevel(driverLevel) {
		return
	}
	declared, given := l.kube.drivers.byKey[plugin]
	driver, mode := &declared.value, "Persistent"
	if used == structs.LifecycleInline {
		mode = "Ephemeral"
	}
	if !given {
		driver = l.options.State.Driver(plugin)
	}
	if driver != nil && driver.Lifecycle != "" && driver.Lifecycle != used {
		l.warnf(at, "CSIDriver %s lacks %s in its volumeLifecycleModes; Kubernetes would refuse such a mount, and volclaim leaves that to the plugin",
			syntax.Quote(plugin), mode)
	}
}
