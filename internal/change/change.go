// Package change names what a commit has written, so that the controller can look at
// that alone. The state makes the names, and the controller reads the rows behind them.
//
// The package imports only structs.
package change

import "github.com/volclaim/volclaim/structs"

// Key names a row, or a set of rows. Keys compare with ==.
type Key struct {
	Kind       Kind
	Namespace  structs.Namespace
	ID         string
	Node       structs.NodeID
	Generation structs.Generation
}

// Kind says which fields of a [Key] count. Its first four are in the order in which the
// controller serves them.
type Kind uint8

// The kinds. The function below that ends in a kind's name makes its keys, if it has more than one.
const (
	Sweep Kind = iota + 1
	Snapshot
	Volume
	Attachment
	// Use is any attachment of a disk.
	Use
	Node
	Class
	// Quota is a namespace's quota, or a fall in its usage.
	Quota
	// Disks is any registered disk.
	Disks
	// Plugin is what the nodes' reports on a plugin add up to. The controller works that out itself.
	Plugin
	// All is the whole state.
	All
)

// OfSweep names a repeated detach.
func OfSweep(g structs.Generation) Key { return Key{Kind: Sweep, Generation: g} }

// OfSnapshot names a volume snapshot.
func OfSnapshot(k structs.SnapshotKey) Key {
	return Key{Kind: Snapshot, Namespace: k.Namespace, ID: string(k.ID)}
}

// OfVolume names a volume.
func OfVolume(k structs.VolumeKey) Key {
	return Key{Kind: Volume, Namespace: k.Namespace, ID: string(k.ID)}
}

// OfAttachment names an attachment.
func OfAttachment(k structs.AttachmentKey) Key {
	return Key{Kind: Attachment, Namespace: k.Volume.Namespace, ID: string(k.Volume.ID), Node: k.Node}
}

// OfUse names the attachments of the disks that have an external ID.
func OfUse(id structs.ExternalID) Key { return Key{Kind: Use, ID: string(id)} }

// OfNode names a node.
func OfNode(id structs.NodeID) Key { return Key{Kind: Node, Node: id} }

// OfClass names the classes of every kind that have an ID.
func OfClass(id structs.ClassID) Key { return Key{Kind: Class, ID: string(id)} }

// OfQuota names a namespace's quota.
func OfQuota(ns structs.Namespace) Key { return Key{Kind: Quota, Namespace: ns} }

// OfPlugin names a plugin.
func OfPlugin(id structs.PluginID) Key { return Key{Kind: Plugin, ID: string(id)} }

// Volume returns the volume that a key of a volume or an attachment names.
func (k Key) Volume() structs.VolumeKey {
	return structs.VolumeKey{Namespace: k.Namespace, ID: structs.VolumeID(k.ID)}
}
