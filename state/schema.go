package state

import (
	"encoding/binary"
	"errors"
	"strings"

	"github.com/hashicorp/go-memdb"

	"github.com/volclaim/volclaim/structs"
)

// table is a memdb table whose rows are *Row.
type table[Row any] string

// Each name begins with a letter of its own, which keeps memdb's tree of tables
// flat: every commit copies a path in it for each table that was written.
const (
	classes         table[structs.Class]          = "class"
	allocationRows  table[allocationRow]          = "allocation"
	disks           table[structs.Disk]           = "registered-disk"
	drivers         table[structs.Driver]         = "driver"
	quotas          table[structs.Quota]          = "quota"
	revocations     table[structs.Revocation]     = "barred-certificate"
	nodes           table[structs.Node]           = "node"
	volumes         table[structs.Volume]         = "volume"
	volumeSnapshots table[structs.VolumeSnapshot] = "snapshot"
	repeatDetaches  table[structs.Attachment]     = "detached"
	holds           table[structs.Hold]           = "waiting-hold"
	conditions      table[structs.Condition]      = "ill-health"
)

// A radix entry costs about 500 bytes, so no index but byID has an entry for each ordinary volume or
// allocation. Their other orders are in derived.
const (
	byID = "id"
	// byDisk finds a second registration or volume snapshot with one external ID.
	byDisk = "disk"
	// byOwner finds the ephemeral volumes that end with an allocation.
	byOwner = "owner"
	// byClass has the snapshots that name a class, and only those volumes that wait for theirs to be registered.
	byClass = "class"
	// byAttributes has the volumes that name an attributes class.
	byAttributes = "attributes"
	// bySource has only the copies that aren't made yet, which wait for their source or pin it.
	bySource = "source"
	// byUnsettled lets the controller find its work without reading the rows that have none.
	byUnsettled = "unsettled"
	byWaiting   = "waiting"
	byMeantFor  = "meant-for"
	// bySticky finds the host volume that an owner comes back to, without a look at each node's.
	bySticky = "sticky"
)

// key is a radix key. Each part ends in NUL, which no ID holds, so a prefix of
// whole parts never takes "data-2" for "data".
type key []byte

func keyOf(parts ...string) key {
	size := len(parts)
	for _, part := range parts {
		size += len(part)
	}
	k := make(key, 0, size)
	for _, part := range parts {
		// A name that is only looked up hasn't been validated. It must match nothing.
		if strings.IndexByte(part, 0) >= 0 {
			part = "\xff"
		}
		k = append(append(k, part...), 0)
	}
	return k
}

func volumeKey(k structs.VolumeKey) key { return keyOf(string(k.Namespace.OrDefault()), string(k.ID)) }

func volumeSnapshotKey(k structs.SnapshotKey) key {
	return keyOf(string(k.Namespace.OrDefault()), string(k.ID))
}

func generationKey(g structs.Generation) key { return binary.BigEndian.AppendUint64(nil, uint64(g)) }

// diskKey is the same for all volumes that are one disk.
func diskKey(v *structs.Volume) key {
	return keyOf(string(v.Spec.Plugin), string(v.Status.ExternalID), string(localNodeOf(v)))
}

// storageKey is the diskKey of a volume that is registered with this spec.
func storageKey(spec *structs.VolumeSpec) key {
	return keyOf(string(spec.Plugin), string(spec.ExternalID), string(spec.Node))
}

// localNodeOf returns the node of a node-local volume.
func localNodeOf(v *structs.Volume) structs.NodeID {
	if v.Status.NodeLocal {
		return v.Status.Node
	}
	return ""
}

func unsettledVolumeSnapshotKey(s *structs.VolumeSnapshot) key {
	if s.State == structs.SnapshotReady || s.State == structs.SnapshotPending || s.Group != "" {
		return nil
	}
	return key{0}
}

// snapshotOriginalKey finds the snapshots of a volume.
func snapshotOriginalKey(s *structs.VolumeSnapshot) key {
	if s.Volume == "" {
		return nil
	}
	return volumeKey(volumeOf(s))
}

// snapshotDataKey is the same for all snapshots that are one to the plugin. The IDs of
// groups are of another kind, and are left out.
func snapshotDataKey(s *structs.VolumeSnapshot) key {
	if s.ExternalID == "" || len(s.Members) > 0 {
		return nil
	}
	return keyOf(string(s.Plugin), string(s.ExternalID), string(s.Node))
}

func sourceKey(ns structs.Namespace, source structs.ContentSource) key {
	return keyOf(string(ns), string(source.Snapshot), string(source.Volume))
}

// indexer derives a row's key, or nil to leave the row out of the index.
type indexer[Row any] func(*Row) key

func (f indexer[Row]) untyped() keyFunc { return func(row any) key { return f(row.(*Row)) } }

// keyFunc is an indexer as memdb takes it.
type keyFunc func(row any) key

func (f keyFunc) FromObject(row any) (bool, []byte, error) {
	k := f(row)
	return k != nil, k, nil
}

func (keyFunc) FromArgs(args ...any) ([]byte, error) {
	if k, ok := args[0].(key); ok {
		return k, nil
	}
	return nil, errors.New("the argument is not a key")
}

func (t table[Row]) schema(id indexer[Row], others map[string]indexer[Row]) *memdb.TableSchema {
	indexes := map[string]*memdb.IndexSchema{byID: {Name: byID, Unique: true, Indexer: id.untyped()}}
	for name, f := range others {
		indexes[name] = &memdb.IndexSchema{Name: name, AllowMissing: true, Indexer: f.untyped()}
	}
	return &memdb.TableSchema{Name: string(t), Indexes: indexes}
}

func newDB() *memdb.MemDB {
	schema := &memdb.DBSchema{Tables: map[string]*memdb.TableSchema{}}
	for _, t := range []*memdb.TableSchema{
		classes.schema(func(c *structs.Class) key { return keyOf(string(c.Kind), string(c.ID)) }, map[string]indexer[structs.Class]{byDefault: defaultClassKey}),
		disks.schema(func(d *structs.Disk) key { return keyOf(string(d.Spec.ID)) }, map[string]indexer[structs.Disk]{
			byDisk: storageAndContextKey, byMeantFor: meantForKey,
		}),
		drivers.schema(func(d *structs.Driver) key { return keyOf(string(d.Plugin)) }, nil),
		quotas.schema(func(q *structs.Quota) key { return keyOf(string(q.Namespace)) }, nil),
		revocations.schema(revocationKey, nil),
		nodes.schema(func(n *structs.Node) key { return keyOf(string(n.ID)) }, nil),
		volumes.schema(func(v *structs.Volume) key { return volumeKey(v.Key()) }, volumeIndexers()),
		volumeSnapshots.schema(func(s *structs.VolumeSnapshot) key { return volumeSnapshotKey(s.Key) },
			map[string]indexer[structs.VolumeSnapshot]{byUnsettled: unsettledVolumeSnapshotKey, bySource: snapshotOriginalKey, byDisk: snapshotDataKey, byClass: snapshotClassKey}),
		allocationRows.schema(func(h *allocationRow) key { return keyOf(string(h.owner())) }, nil),
		holds.schema(func(h *structs.Hold) key { return keyOf(string(h.Owner.ID)) }, nil),
		conditions.schema(conditionKey, map[string]indexer[structs.Condition]{byObserver: observerKey}),
		repeatDetaches.schema(func(a *structs.Attachment) key { return generationKey(a.Generation) }, sweepIndexers()),
	} {
		schema.Tables[t.Name] = t
	}
	schema.Tables[string(volumes)].Indexes[bySticky] = &memdb.IndexSchema{Name: bySticky, AllowMissing: true, Indexer: stickyIndexer{}}
	db, err := memdb.NewMemDB(schema)
	mustMatchSchema(err)
	return db
}

func volumeIndexers() map[string]indexer[structs.Volume] {
	when := func(ok func(*structs.Volume) bool, f indexer[structs.Volume]) indexer[structs.Volume] {
		return func(v *structs.Volume) key {
			if !ok(v) {
				return nil
			}
			return f(v)
		}
	}
	return map[string]indexer[structs.Volume]{
		byOwner: when(func(v *structs.Volume) bool { return v.Spec.Owner != "" },
			func(v *structs.Volume) key { return keyOf(string(v.Spec.Owner)) }),
		byAttributes: when(func(v *structs.Volume) bool { return v.Spec.AttributesClass != "" },
			func(v *structs.Volume) key { return keyOf(string(v.Spec.AttributesClass)) }),
		byClass: when(func(v *structs.Volume) bool { return v.Status.Class == nil && wantsClass(&v.Spec) },
			func(v *structs.Volume) key { return keyOf(string(v.Spec.Class)) }),
		bySource: when(func(v *structs.Volume) bool { return v.Status.ExternalID == "" && namesSource(&v.Spec) },
			func(v *structs.Volume) key { return sourceKey(v.Spec.Namespace, v.Spec.Source) }),
		byWaiting: when(listsAsWaiting, waitingKey),
	}
}

// mustMatchSchema panics on memdb's errors, which only a mistake in this
// package can cause: an unknown table or index, or the deletion of no row.
func mustMatchSchema(err error) {
	if err != nil {
		panic("state: " + err.Error())
	}
}
