package state

import (
	"encoding/binary"
	"hash/fnv"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/volclaim/volclaim/structs"
)

// Some rules ask for the few rows of an unusual kind among many ordinary ones: the foreign claims
// of an attachment, or the second names of a share. A scan for each row that is written would be
// quadratic. So those rows are listed in one tree, in which a list is the run of entries whose
// keys begin alike. An ordinary volume, claim or attachment is in no list, and pays only for the
// tests that find that out.

// specialEntry is one row in one list. That of an attachment has only its key.
type specialEntry struct {
	key    string
	volume *structs.Volume
	claim  *structs.Claim
}

func specialLess(a, b specialEntry) bool { return a.key < b.key }

// list is the beginning of the keys of some entries.
type list string

func listOf(kind byte, parts ...key) list {
	return list(string(kind) + string(slices.Concat(parts...)))
}

// twinsByContext has the volumes that have a twin and are no second name. Without a digest of
// a context, it has all those on the disk.
func twinsByContext(disk, digest key) list { return listOf('c', disk, digest) }

// twinsMadeOrDeleting has the volumes with a twin that the plugin has made, or is to delete.
func twinsMadeOrDeleting(disk key) list { return listOf('m', disk) }

func secondNamesOf(first structs.VolumeKey) list { return listOf('s', volumeKey(first)) }

// writerLimitsOf and readerLimitsOf have the second names that set such a limit, the lowest first.
func writerLimitsOf(first structs.VolumeKey) list { return listOf('w', volumeKey(first)) }
func readerLimitsOf(first structs.VolumeKey) list { return listOf('r', volumeKey(first)) }

// awaitingDiskIn has the volumes that wait for a registered disk, the oldest first.
func awaitingDiskIn(ns structs.Namespace) list { return listOf('a', keyOf(string(ns))) }

// madeFromTemplateOf has the volumes that may share v's directory, by external ID.
func madeFromTemplateOf(v *structs.Volume) list {
	return listOf('t', keyOf(string(v.Spec.Plugin), string(localNodeOf(v))), digestOf(v.Spec.Parameters))
}

// claimsUnder has the claims that were made under a second name, in the order of claimsFrom.
func claimsUnder(name structs.VolumeKey) list { return listOf('n', volumeKey(name)) }

func foreignClaimsAt(p volumeNodePair) list {
	return listOf('f', generationKey(p.volume.Status.Generation), generationKey(p.node.Generation))
}

func foreignAttachmentsOn(node *structs.Node) list {
	return listOf('x', generationKey(node.Generation))
}

// expandingAttachmentsOf has those whose nodes have yet to grow the file system.
func expandingAttachmentsOf(v *structs.Volume) list {
	return listOf('e', generationKey(v.Status.Generation))
}

// digestOf is the same for equal maps, and sorts first for an empty one. Different maps may
// share one, so whoever finds a row by it must compare the maps.
func digestOf(m map[string]string) key {
	if len(m) == 0 {
		return keyOf("")
	}
	var sum uint64
	for name, value := range m {
		hash := fnv.New64a()
		hash.Write([]byte(name + "\x00" + value))
		sum += hash.Sum64()
	}
	return keyOf(strconv.FormatUint(sum, 36))
}

// indexSpecialVolume must follow indexDiskOf. A volume is in some lists only while it has a twin,
// so the first twin that comes and the last that goes also change the other's entries.
func (t *txn) indexSpecialVolume(old, next *structs.Volume) {
	for i, v := range [...]*structs.Volume{old, next} {
		present := i == 1
		if v == nil || !present && !t.hasSpecialRows() {
			continue
		}
		t.listVolume(v, present, ownLists(v))
		if twins := t.twoTwinsOf(v); len(twins) > 0 {
			if t.listVolume(v, present, twinLists(v)); len(twins) == 1 {
				t.listVolume(twins[0], present, twinLists(twins[0]))
			}
		}
	}
}

func (t *txn) listVolume(v *structs.Volume, present bool, lists []list) {
	for _, l := range lists {
		keepIf(present, &t.special, t.txnID, specialEntry{key: string(l) + string(volumeKey(v.Key())), volume: v})
	}
}

// ownLists returns the lists that a volume is in whatever its twins, each with what orders it.
func ownLists(v *structs.Volume) (lists []list) {
	if first := v.Status.SameAs; first != nil {
		lists = append(lists, secondNamesOf(*first))
		if limit := v.Spec.MaxWriters; limit.Bounded {
			lists = append(lists, writerLimitsOf(*first)+list(binary.BigEndian.AppendUint64(nil, uint64(limit.Max))))
		}
		if limit := v.Spec.MaxReaders; limit.Bounded {
			lists = append(lists, readerLimitsOf(*first)+list(binary.BigEndian.AppendUint64(nil, uint64(limit.Max))))
		}
	}
	if awaitsDisk(v) {
		lists = append(lists, awaitingDiskIn(v.Spec.Namespace)+list(generationKey(v.Status.Generation)))
	}
	if hasDisk(v) && v.Status.State != structs.VolumeDeleting && v.MayShareDirectory() {
		lists = append(lists, madeFromTemplateOf(v)+list(keyOf(string(v.Status.ExternalID))))
	}
	return lists
}

func twinLists(v *structs.Volume) (lists []list) {
	if v.Status.SameAs == nil {
		lists = append(lists, twinsByContext(diskKey(v), digestOf(v.Status.Context)))
	}
	if v.Status.CreateName != "" || v.Status.State == structs.VolumeDeleting {
		lists = append(lists, twinsMadeOrDeleting(diskKey(v)))
	}
	return lists
}

func (t *txn) indexSpecialClaim(p volumeNodePair, old, next *structs.Claim) {
	for i, c := range [...]*structs.Claim{old, next} {
		if c == nil || !c.Foreign && c.Alias == nil {
			continue
		}
		order := slices.Concat(key{0}, generationKey(p.node.Generation), generationKey(c.Generation))
		if c.ReadOnly {
			order[0] = 1
		}
		if c.Foreign {
			keepIf(i == 1, &t.special, t.txnID, specialEntry{key: string(foreignClaimsAt(p)) + string(order), claim: c})
		}
		if c.Alias != nil {
			keepIf(i == 1, &t.special, t.txnID, specialEntry{key: string(claimsUnder(*c.Alias)) + string(order), claim: c})
		}
	}
}

func (t *txn) indexSpecialAttachment(p volumeNodePair, old, next *structs.Attachment) {
	for i, a := range [...]*structs.Attachment{old, next} {
		if a != nil && a.Foreign != 0 {
			keepIf(i == 1, &t.special, t.txnID, specialEntry{key: string(foreignAttachmentsOn(p.node)) + string(generationKey(a.Generation))})
		}
		if a != nil && a.ExpandBytes > 0 {
			keepIf(i == 1, &t.special, t.txnID, specialEntry{key: string(expandingAttachmentsOf(p.volume)) + string(generationKey(a.Generation))})
		}
	}
}

func (d *derived) hasSpecialRows() bool { return readTree(d.special).Len() > 0 }

// entriesIn yields a list. The loop's body must not write a row.
func (d *derived) entriesIn(l list) iter.Seq[specialEntry] {
	return func(yield func(specialEntry) bool) {
		for e := range itemsFrom(&d.special, specialEntry{key: string(l)}) {
			if !strings.HasPrefix(e.key, string(l)) || !yield(e) {
				return
			}
		}
	}
}

func (d *derived) volumesIn(l list) iter.Seq[*structs.Volume] {
	return func(yield func(*structs.Volume) bool) {
		d.entriesIn(l)(func(e specialEntry) bool { return yield(e.volume) })
	}
}

func (d *derived) anyIn(l list) bool {
	e, found := firstFrom(&d.special, specialEntry{key: string(l)})
	return found && strings.HasPrefix(e.key, string(l))
}
