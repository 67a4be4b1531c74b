package wire

import (
	"reflect"

	"github.com/volclaim/volclaim/structs"
)

// CommandName is a command's name in stored data.
type CommandName string

// commandTypes is part of the stored format: add names, but never change one.
var commandTypes = map[CommandName]reflect.Type{
	"register-drivers":       reflect.TypeFor[structs.RegisterDrivers](),
	"set-quotas":             reflect.TypeFor[structs.SetQuotas](),
	"revoke":                 reflect.TypeFor[structs.Revoke](),
	"register-volumes":       reflect.TypeFor[structs.RegisterVolumes](),
	"deregister-volume":      reflect.TypeFor[structs.DeregisterVolume](),
	"delete-volume":          reflect.TypeFor[structs.DeleteVolume](),
	"expand-volume":          reflect.TypeFor[structs.ExpandVolume](),
	"pause-volume":           reflect.TypeFor[structs.PauseVolume](),
	"register-disks":         reflect.TypeFor[structs.RegisterDisks](),
	"deregister-disk":        reflect.TypeFor[structs.DeregisterDisk](),
	"reuse-disk":             reflect.TypeFor[structs.ReuseDisk](),
	"register-class":         reflect.TypeFor[structs.RegisterClass](),
	"deregister-class":       reflect.TypeFor[structs.DeregisterClass](),
	"create-snapshot":        reflect.TypeFor[structs.CreateSnapshot](),
	"delete-snapshot":        reflect.TypeFor[structs.DeleteSnapshot](),
	"modify-volume":          reflect.TypeFor[structs.ModifyVolume](),
	"finish-modify":          reflect.TypeFor[structs.FinishModify](),
	"register-snapshots":     reflect.TypeFor[structs.RegisterSnapshots](),
	"finish-snapshot-group":  reflect.TypeFor[structs.FinishSnapshotGroup](),
	"reserve":                reflect.TypeFor[structs.Reserve](),
	"commit":                 reflect.TypeFor[structs.Commit](),
	"report-steps":           reflect.TypeFor[structs.ReportSteps](),
	"select-node":            reflect.TypeFor[structs.SelectNode](),
	"release":                reflect.TypeFor[structs.Release](),
	"release-orphans":        reflect.TypeFor[structs.ReleaseOrphans](),
	"expire-holds":           reflect.TypeFor[structs.ExpireHolds](),
	"report-nodes":           reflect.TypeFor[structs.ReportNodes](),
	"begin-publish":          reflect.TypeFor[structs.BeginPublish](),
	"finish-publish":         reflect.TypeFor[structs.FinishPublish](),
	"fail-claim":             reflect.TypeFor[structs.FailClaim](),
	"finish-unpublish":       reflect.TypeFor[structs.FinishUnpublish](),
	"finish-unstage":         reflect.TypeFor[structs.FinishUnstage](),
	"finish-node-expand":     reflect.TypeFor[structs.FinishNodeExpand](),
	"begin-adopt":            reflect.TypeFor[structs.BeginAdopt](),
	"finish-adopt":           reflect.TypeFor[structs.FinishAdopt](),
	"cancel-adopt":           reflect.TypeFor[structs.CancelAdopt](),
	"hand-back":              reflect.TypeFor[structs.HandBack](),
	"rejoin":                 reflect.TypeFor[structs.Rejoin](),
	"begin-attach":           reflect.TypeFor[structs.BeginAttach](),
	"finish-attach":          reflect.TypeFor[structs.FinishAttach](),
	"finish-detach":          reflect.TypeFor[structs.FinishDetach](),
	"fail-attachment":        reflect.TypeFor[structs.FailAttachment](),
	"begin-sweep":            reflect.TypeFor[structs.BeginSweep](),
	"finish-sweep":           reflect.TypeFor[structs.FinishSweep](),
	"begin-create":           reflect.TypeFor[structs.BeginCreate](),
	"finish-create":          reflect.TypeFor[structs.FinishCreate](),
	"finish-validate":        reflect.TypeFor[structs.FinishValidate](),
	"finish-expand":          reflect.TypeFor[structs.FinishExpand](),
	"finish-delete":          reflect.TypeFor[structs.FinishDelete](),
	"fail-volume":            reflect.TypeFor[structs.FailVolume](),
	"retry-sites":            reflect.TypeFor[structs.RetrySites](),
	"report-room":            reflect.TypeFor[structs.ReportRoom](),
	"report-health":          reflect.TypeFor[structs.ReportHealth](),
	"finish-snapshot":        reflect.TypeFor[structs.FinishSnapshot](),
	"finish-snapshot-delete": reflect.TypeFor[structs.FinishSnapshotDelete](),
	"fail-snapshot":          reflect.TypeFor[structs.FailSnapshot](),
	"drain-node":             reflect.TypeFor[structs.DrainNode](),
	"remove-node":            reflect.TypeFor[structs.RemoveNode](),
	"fence-node":             reflect.TypeFor[structs.FenceNode](),
	"forget-claim":           reflect.TypeFor[structs.ForgetClaim](),
	"forget-attachment":      reflect.TypeFor[structs.ForgetAttachment](),
	"forget-volume":          reflect.TypeFor[structs.ForgetVolume](),
	"forget-snapshot":        reflect.TypeFor[structs.ForgetSnapshot](),
	"mark-restored":          reflect.TypeFor[structs.MarkRestored](),
	"raise-level":            reflect.TypeFor[structs.RaiseLevel](),
}

var commandNames = func() map[reflect.Type]CommandName {
	names := make(map[reflect.Type]CommandName, len(commandTypes))
	for name, t := range commandTypes {
		names[reflect.PointerTo(t)] = name
	}
	return names
}()

// NameOf returns a command's name, or "" if it isn't one of those in structs.
func NameOf(command structs.Command) CommandName { return commandNames[reflect.TypeOf(command)] }

// Commands returns a new zero command of each type.
func Commands() map[CommandName]structs.Command {
	commands := make(map[CommandName]structs.Command, len(commandTypes))
	for name := range commandTypes {
		commands[name] = newCommand(name)
	}
	return commands
}

// newCommand returns nil for an unknown name.
func newCommand(name CommandName) structs.Command {
	t, ok := commandTypes[name]
	if !ok {
		return nil
	}
	return reflect.New(t).Interface().(structs.Command)
}
