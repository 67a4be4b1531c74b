package raftfsm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/volclaim/volclaim/raftfsm/replica"
	"github.com/volclaim/volclaim/raftfsm/seal"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

const (
	testPassword  = "open-sesame-4711"
	testMountFlag = "pass=swordfish-0815"
)

// keyring has a key for each letter, which is that letter repeated.
func keyring(letters string) *seal.Keyring {
	var keys [][]byte
	for _, letter := range []byte(letters) {
		keys = append(keys, bytes.Repeat([]byte{letter}, seal.KeyBytes))
	}
	return must(seal.NewKeyring(keys...))
}

// markOf returns the bytes that begin the header of all that a key seals.
func markOf(letter string) string { return string(must(keyring(letter).Seal(nil, nil))[1:10]) }

func secretVolume(id structs.VolumeID) *structs.RegisterVolumes {
	spec := volumeSpec(id, structs.SingleNodeWriter)
	spec.Secrets.Inline = map[string]structs.Secret{"password": structs.NewSecret(testPassword)}
	spec.Mount.Flags = []structs.Secret{structs.NewSecret(testMountFlag)}
	return register(spec)
}

func filesOf(dir string) map[string]string {
	files := make(map[string]string)
	must(0, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = string(must(os.ReadFile(filepath.Join(dir, name))))
		}
		return err
	}))
	return files
}

// holding returns the files that hold any of the texts.
func holding(dir string, texts ...string) (names []string) {
	for name, data := range filesOf(dir) {
		if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(data, text) }) {
			names = append(names, name)
		}
	}
	return names
}

func requireNowhere(t *testing.T, dir string, texts ...string) {
	t.Helper()
	if names := holding(dir, append(texts, testPassword, testMountFlag)...); len(names) > 0 {
		t.Fatalf("plain bytes, or those of an old key, are left in %s", names)
	}
}

// fillWithSecrets leaves secrets in two snapshots, in the log, and in pages that the log has freed.
func fillWithSecrets(t *testing.T, s *Server) {
	propose(t, s, setUp()...)
	for i := range 12 {
		propose(t, s, secretVolume(structs.VolumeID(fmt.Sprint("secret-", i))))
		if i == 5 || i == 9 {
			check(t, s.Compact(bounded(t)))
		}
	}
}

func secretDirectory(t *testing.T, keys *seal.Keyring) (dir string, section []byte) {
	dir = t.TempDir()
	s := openServer(t, Config{Dir: dir, SnapshotEntries: 8, Keys: keys})
	fillWithSecrets(t, s)
	check(t, s.Close())
	return dir, bytesOf(s.Store().Snapshot())
}

func requireOpens(t *testing.T, dir string, keys *seal.Keyring, section []byte) {
	t.Helper()
	s := openServer(t, Config{Dir: dir, Keys: keys})
	if !bytes.Equal(bytesOf(s.Store().Snapshot()), section) {
		t.Fatal("the state has changed")
	}
	check(t, s.Close())
}

func TestFirstKeyAndEachNewOneLeaveNoEarlierBytesInAnyFile(t *testing.T) {
	dir, section := secretDirectory(t, nil)
	if plain, flags := holding(dir, testPassword), holding(dir, testMountFlag); len(plain) != 3 || len(flags) != 3 {
		t.Fatalf("without a key, the password is in %s and the flag in %s; want the log and two snapshots", plain, flags)
	}
	requireOpens(t, dir, keyring("a"), section)
	requireNowhere(t, dir)
	if sealed := holding(dir, markOf("a")); len(sealed) != 3 {
		t.Fatalf("%s are sealed; want the log and two snapshots", sealed)
	}
	requireOpens(t, dir, keyring("ba"), section)
	requireNowhere(t, dir, markOf("a"))
	requireOpens(t, dir, keyring("b"), section)
}

func TestDirectoryOfTheFirstReleaseIsSealedWhole(t *testing.T) {
	dir := unpackGoldenDirectory(t)
	if len(holding(dir, "correct horse")) == 0 {
		t.Fatal("the directory has no secret to begin with")
	}
	check(t, openServer(t, Config{Dir: dir, Keys: keyring("a")}).Close())
	requireNowhere(t, dir, "correct horse")
	if got := openServer(t, Config{Dir: dir, Keys: keyring("a")}).Store().Snapshot().Class("fast"); got.Secrets.Inline["password"].Reveal() != "correct horse" {
		t.Error("the password is lost")
	}
	// The first release refuses any other version than 1, and would drop sealed files as damaged.
	if format := filesOf(dir)[formatFile]; !strings.Contains(format, `"version":2`) {
		t.Errorf("the format file is %s", format)
	}
}

func requireKeyMissing(t *testing.T, err error, key, file string) {
	t.Helper()
	said := fmt.Sprint(err)
	if !errors.Is(err, seal.ErrKeyMissing) || errors.Is(err, ErrDamaged) || !strings.Contains(said, string(keyring(key).Current())) || !strings.Contains(said, file) {
		t.Fatalf("got %v, want a missing key that names its ID and %s", err, file)
	}
}

func TestWrongOrMissingKeyIsNamedAndChangesNothing(t *testing.T) {
	withSnapshots, _ := secretDirectory(t, keyring("a"))
	onlyLog := t.TempDir()
	check(t, openServer(t, Config{Dir: onlyLog, Keys: keyring("a")}).Close())
	for dir, file := range map[string]string{withSnapshots: stateFile, onlyLog: logFile} {
		before := filesOf(dir)
		for _, keys := range []*seal.Keyring{nil, keyring("b")} {
			for _, open := range []func(context.Context, Config) (*Server, error){Open, OpenSurvivor} {
				_, err := open(bounded(t), Config{Dir: dir, Keys: keys})
				requireKeyMissing(t, err, "a", file)
				if !maps.Equal(before, filesOf(dir)) {
					t.Fatalf("after %v, the files have changed", err)
				}
			}
		}
	}
}

func TestKeyThatIsStillNeededCantBeDropped(t *testing.T) {
	dir := t.TempDir()
	s := openServer(t, Config{Dir: dir, Keys: keyring("a")})
	fillWithSecrets(t, s)
	for _, keys := range []*seal.Keyring{nil, keyring("b")} {
		requireKeyMissing(t, s.SetKeys(bounded(t), keys), "a", logFile)
	}
	if s.Keys().Current() != keyring("a").Current() || len(holding(dir, markOf("b"))) > 0 {
		t.Fatal("a keyring that was refused is in use")
	}
	check(t, s.SetKeys(bounded(t), keyring("ba")))
	check(t, s.SetKeys(bounded(t), keyring("b")))
	propose(t, s, secretVolume("late"))
	check(t, s.Close())
	requireNowhere(t, dir, markOf("a"))
	requireOpens(t, dir, keyring("b"), bytesOf(s.Store().Snapshot()))
	if err := s.SetKeys(bounded(t), keyring("cb")); !errors.Is(err, structs.ErrClosed) {
		t.Errorf("a closed server answers %v", err)
	}
}

func TestChangeOfKeyWaitsForASnapshotThatIsBeingWritten(t *testing.T) {
	dir := t.TempDir()
	s := openServer(t, Config{Dir: dir, Keys: keyring("a")})
	propose(t, s, secretVolume("secret"))
	sink := must(s.disk.snapshots.Create(raft.SnapshotVersionMax, 1, 1, configurationOf(s.Peers()), 1, s.transport))
	changed := make(chan error, 1)
	go func() { changed <- s.SetKeys(bounded(t), keyring("ba")) }()
	// A semaphore that has a waiter admits nobody.
	for len(changed) == 0 && s.disk.snapshots.sinks.TryAcquire(1) {
		s.disk.snapshots.sinks.Release(1)
	}
	check(t, raftSnapshot{state: s.Store().Snapshot()}.Persist(sink))
	check(t, <-changed)
	requireNowhere(t, dir, markOf("a"))
}

func TestChangeOfKeyThatFailsLeavesTheServerRunningAndIsAProblem(t *testing.T) {
	dir := t.TempDir()
	s := openServer(t, Config{Dir: dir, Keys: keyring("a")})
	fillWithSecrets(t, s)
	check(t, os.Mkdir(filepath.Join(dir, logFile+tempSuffix), 0o700))
	if err := s.SetKeys(bounded(t), keyring("ba")); err == nil {
		t.Fatal("the log was copied to a directory")
	}
	propose(t, s, secretVolume("late"))
	if got := s.Problems(); len(got) != 1 || got[0].Kind != structs.ProblemKeyBehind || !strings.Contains(got[0].Message, "keep its older keys") {
		t.Errorf("the problems are %v", got)
	}
	// The snapshots have the new key by now, and the log the old one.
	requireKeyMissing(t, s.SetKeys(bounded(t), keyring("b")), "a", logFile)
	requireKeyMissing(t, s.SetKeys(bounded(t), keyring("a")), "b", stateFile)
	check(t, s.SetKeys(bounded(t), keyring("ba")))
	requireNowhere(t, dir, markOf("a"))
	if got := s.Problems(); len(got) > 0 {
		t.Errorf("the problems are %v", got)
	}
}

func TestStartFinishesAChangeOfKeyThatACrashCutShort(t *testing.T) {
	before, section := secretDirectory(t, keyring("a"))
	after := copyOf(t, before)
	requireOpens(t, after, keyring("ba"), section)
	newest := newestSnapshotIn(after)
	for name, crash := range map[string]func(dir string){
		"a snapshot beside its copy": func(dir string) {
			check(t, os.CopyFS(filepath.Join(dir, newest), os.DirFS(filepath.Join(after, newest))))
		},
		"a snapshot on its way out": func(dir string) {
			old := filepath.Join(dir, newestSnapshotIn(dir))
			check(t, os.Rename(old, old+tempSuffix))
			check(t, os.CopyFS(filepath.Join(dir, newest), os.DirFS(filepath.Join(after, newest))))
		},
		"half a copy of the log": func(dir string) {
			whole := filesOf(after)[logFile]
			check(t, os.WriteFile(filepath.Join(dir, logFile+tempSuffix), []byte(whole[:5000]), 0o600))
		},
	} {
		// The operator may also go back to the old key.
		for keys, gone := range map[string]string{"ba": "a", "ab": "b"} {
			t.Run(name+" "+keys, func(t *testing.T) {
				dir := copyOf(t, before)
				crash(dir)
				requireOpens(t, dir, keyring(keys), section)
				requireNowhere(t, dir, markOf(gone))
				if _, left := filesOf(dir)[logFile+tempSuffix]; left {
					t.Error("the copy of the log is left")
				}
			})
		}
	}
}

func TestDamageInASealedDirectoryIsNoMissingKey(t *testing.T) {
	sound, section := secretDirectory(t, keyring("a"))
	id := string(keyring("a").Current())
	spoil := func(file, text string) string {
		dir := copyOf(t, sound)
		edit(t, filepath.Join(dir, file), func(data []byte) []byte {
			return bytes.ReplaceAll(data, []byte(text), []byte(text[:len(text)-1]+"!"))
		})
		return dir
	}
	for _, text := range []string{id, markOf("a")} {
		_, err := Open(bounded(t), Config{Dir: spoil(logFile, text), Keys: keyring("a")})
		requireFileAndRemedy(t, err, logFile)
	}
	// The older snapshot and the log make up for the newest, and the newest for the older.
	for _, name := range holding(sound, string(must(os.ReadFile(filepath.Join(sound, newestSnapshotIn(sound), stateFile)))[:22])) {
		dir := spoil(name, markOf("a"))
		requireOpens(t, dir, keyring("ba"), section)
		if left := must(filepath.Glob(filepath.Join(dir, snapshotsDir, "*"))); len(left) != 1 {
			t.Errorf("with %s damaged, these are left: %s", name, left)
		}
	}
}

func TestHeldLevelRefusesAKeyOnlyWhileItKeepsTheWayBackOpen(t *testing.T) {
	dir := unpackGoldenDirectory(t)
	before := filesOf(dir)
	requireRefusal(t, Config{Dir: dir, HoldLevel: 1, Keys: keyring("a")}, structs.ErrOutdated, "the level is held at 1")
	if !maps.Equal(before, filesOf(dir)) {
		t.Fatal("the files have changed")
	}
	s := openServer(t, Config{Dir: dir, HoldLevel: 1})
	if err := s.SetKeys(bounded(t), keyring("a")); !errors.Is(err, structs.ErrOutdated) || s.Keys() != nil {
		t.Fatalf("a running server answers %v", err)
	}
	risen, _ := secretDirectory(t, nil)
	check(t, openServer(t, Config{Dir: risen, HoldLevel: 1, Keys: keyring("a")}).Close())
	requireNowhere(t, risen)
}

func TestSealedBackupAndSurvivorOpenWithTheirKeyAndStaySealed(t *testing.T) {
	dir := t.TempDir()
	s := openServer(t, Config{Dir: dir, Keys: keyring("a")})
	fillWithSecrets(t, s)
	var backup bytes.Buffer
	check(t, s.Backup(bounded(t), &backup))
	check(t, s.Close())
	if strings.Contains(backup.String(), testPassword) {
		t.Fatal("the backup isn't sealed")
	}
	fresh := filepath.Join(t.TempDir(), "new")
	for _, keys := range []*seal.Keyring{nil, keyring("b")} {
		_, err := OpenBackup(bounded(t), Config{Dir: fresh, Keys: keys}, bytes.NewReader(backup.Bytes()))
		requireKeyMissing(t, err, "a", "the backup")
	}
	if _, err := os.Stat(fresh); err == nil {
		t.Error("a restore that was refused has made the directory")
	}
	plain, _ := secretDirectory(t, nil)
	for dir, s := range map[string]*Server{
		fresh: must(OpenBackup(bounded(t), Config{Dir: fresh, Keys: keyring("ba")}, &backup)),
		dir:   must(OpenSurvivor(bounded(t), Config{Dir: dir, Keys: keyring("ba")})),
		plain: must(OpenSurvivor(bounded(t), Config{Dir: plain, Keys: keyring("b")})),
	} {
		check(t, s.Close())
		if s.Store().Snapshot().Volume(secretVolume("secret-11").Volumes[0].Key()) == nil {
			t.Error("the last volume is lost")
		}
		requireNowhere(t, dir, markOf("a"))
		requireOpens(t, dir, keyring("b"), bytesOf(s.Store().Snapshot()))
	}
}

func TestKeysAreGivenAndReplacedUnderLoadWithNoFailedCall(t *testing.T) {
	c := startCluster(t, 3, Config{SnapshotEntries: 16})
	propose(t, c.leader().server.Load(), secretVolume("first"))
	ctx, stop := context.WithCancel(bounded(t))
	var written atomic.Int64
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	for _, m := range c.members {
		load.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				_, err := m.server.Load().Propose(bounded(t), secretVolume(structs.VolumeID(fmt.Sprint(m.ID, "-", i))))
				if written.Add(1); err == nil && i%8 == 7 {
					err = m.server.Load().Compact(bounded(t))
				}
				if err != nil {
					t.Errorf("%s: %v", m.ID, err)
					return
				}
			}
		})
	}
	for _, keys := range []string{"a", "ba", "b"} {
		for _, m := range c.members {
			s := m.server.Load()
			index := s.Store().Snapshot().Index()
			must(s.WaitIndex(ctx, index+5))
			check(t, s.SetKeys(ctx, keyring(keys)))
		}
	}
	stop()
	load.Wait()
	for _, m := range c.members {
		check(t, m.server.Load().Close())
		requireNowhere(t, m.dir, markOf("a"))
	}
	c.config.Keys = keyring("b")
	for _, m := range c.members {
		c.start(m)
	}
	last := propose(t, c.members[0].server.Load(), secretVolume("last"))
	for _, m := range c.members {
		if got := len(slices.Collect(must(m.server.Load().WaitIndex(bounded(t), last)).Volumes())); got != int(written.Load())+2 {
			t.Errorf("%s has %d volumes, want %d", m.ID, got, written.Load()+2)
		}
	}
}

func TestServersWithOtherKeysOrNoneCatchUpBySnapshotAndAreNamed(t *testing.T) {
	c := startCluster(t, 1, Config{SnapshotEntries: 2, Keys: keyring("a")})
	first := c.leader().server.Load()
	fillWithSecrets(t, first)
	for _, keys := range []*seal.Keyring{keyring("b"), nil} {
		c.config.Keys = keys
		m := c.addMember()
		s := c.start(m)
		check(t, c.onLeader(func(leader *Server) error { return leader.AddServer(bounded(t), m.Peer) }))
		must(s.WaitIndex(bounded(t), first.Store().Snapshot().Index()))
		if len(must(s.disk.snapshots.List())) == 0 {
			t.Fatalf("%s was sent no snapshot", m.ID)
		}
	}
	requireNowhere(t, c.members[1].dir, markOf("a"))
	awaitProblems := func(want ...string) {
		t.Helper()
		var got []structs.Problem
		err := first.poll(bounded(t), func() bool {
			leader := c.leader().server.Load()
			got = slices.DeleteFunc(leader.Problems(), func(p structs.Problem) bool { return p.Kind != structs.ProblemKeyBehind })
			return len(got) == len(want) && !slices.ContainsFunc(want, func(w string) bool { return !strings.Contains(fmt.Sprint(got), w) })
		})
		if err != nil {
			t.Fatalf("the problems are %v, want %q", got, want)
		}
	}
	awaitProblems(`"server-2" stores secrets unsealed`, "put the newer key first on both")
	for _, m := range c.members {
		check(t, m.server.Load().SetKeys(bounded(t), keyring("ba")))
	}
	awaitProblems()
}

func TestRaftFSMWithKeysSealsItsEntriesAndSnapshots(t *testing.T) {
	store := state.NewStore()
	fsm := New(store)
	fsm.SetKeys(keyring("a"))
	var log []byte
	propose(t, fsm.Proposer(func(_ context.Context, data []byte) error {
		log = data
		fsm.Raft().Apply(&raft.Log{Index: 1, Term: 1, Data: data})
		return nil
	}), secretVolume("secret"))
	snapshots := raft.NewInmemSnapshotStore()
	sink := must(snapshots.Create(raft.SnapshotVersionMax, 1, 1, raft.Configuration{}, 1, nil))
	check(t, must(fsm.Raft().Snapshot()).Persist(sink))
	_, source, err := snapshots.Open(sink.ID())
	check(t, err)
	var snapshot bytes.Buffer
	must(snapshot.ReadFrom(source))
	if strings.Contains(string(log)+snapshot.String(), testPassword) {
		t.Fatal("the password is plain")
	}

	_, err = replica.Decode(log)
	requireKeyMissing(t, err, "a", "")
	_, err = ReadSnapshot(bytes.NewReader(snapshot.Bytes()))
	requireKeyMissing(t, err, "a", "")
	for _, read := range []func(*FSM) error{
		func(f *FSM) error { _, err := f.Apply(Entry{1, 1, log}); return err },
		func(f *FSM) error { return f.Restore(bytes.NewReader(snapshot.Bytes())) },
	} {
		without, with := New(state.NewStore()), New(state.NewStore())
		requireKeyMissing(t, read(without), "a", "")
		requireKeyMissing(t, without.Err(), "a", "")
		with.SetKeys(keyring("ba"))
		check(t, read(with))
		if !bytes.Equal(bytesOf(must(with.Snapshot())), bytesOf(store.Snapshot())) {
			t.Error("the replicas differ")
		}
	}
}

func TestOwnLogAtLevel1TakesNoSealedEntry(t *testing.T) {
	fsm := New(state.NewStore())
	must(fsm.Apply(entriesOf(reportNodes(1))...))
	fsm.SetKeys(keyring("a"))
	index := structs.Index(1)
	proposer := fsm.Proposer(func(_ context.Context, data []byte) error {
		index++
		_, err := fsm.Apply(Entry{index, 1, data})
		return err
	})
	if _, err := proposer.Propose(bounded(t), secretVolume("secret")); !errors.Is(err, structs.ErrOutdated) || index != 1 {
		t.Fatalf("got %v, with the log at %d", err, index)
	}
	propose(t, proposer, &structs.RaiseLevel{To: 2}, secretVolume("secret"))
}
