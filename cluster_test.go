package volclaim_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-metrics"
	"go.uber.org/goleak"

	"github.com/volclaim/volclaim"
	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, config volclaim.Config) *volclaim.Cluster {
	t.Helper()
	c := must(volclaim.Open(t.Context(), config))
	t.Cleanup(func() { ok(t, c.Close()) })
	return c
}

// furnish adds the nodes n1 and n2, and the single-writer volume "disk".
func furnish(t *testing.T, c *volclaim.Cluster) {
	t.Helper()
	for _, node := range []structs.NodeID{"n1", "n2"} {
		ok(t, c.ReportNode(t.Context(), structs.NodeReport{ID: node, Plugins: []structs.PluginReport{{ID: "p", Healthy: true}}}))
	}
	ok(t, c.RegisterVolume(t.Context(), volume("disk")))
}

func volume(id structs.VolumeID) structs.VolumeSpec {
	return structs.VolumeSpec{
		ID: id, Plugin: "p", ExternalID: structs.ExternalID(id),
		Capabilities: []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}},
	}
}

func request(owner structs.OwnerID, source structs.VolumeID) structs.Request {
	return structs.Request{Owner: structs.Owner{ID: owner}, Volumes: []structs.VolumeRequest{{Source: source}}}
}

func codeOf(err error) structs.Code {
	if refusal, ok := errors.AsType[*structs.Refusal](err); ok {
		return refusal.Reasons[0].Code
	}
	return structs.Code(fmt.Sprint("no refusal: ", err))
}

// queueUp starts a request for "disk", and returns once the leader has judged it.
// The template's volume shows that, since the placer registers it first.
func queueUp(ctx context.Context, watcher *volclaim.Cluster, owner structs.OwnerID, place placeFunc) <-chan error {
	r, marker := request(owner, "disk"), volume("marker-"+structs.VolumeID(owner))
	r.Volumes = append(r.Volumes, structs.VolumeRequest{Source: marker.ID, Template: &marker})
	ended := make(chan error, 1)
	go func() {
		_, err := place(ctx, r, scheduler.Options{Wait: scheduler.WaitUntilFits})
		ended <- err
	}()
	waitFor(ctx, watcher, func(s *snapshot) bool { return s.Volume(marker.Key()) != nil })
	return ended
}

func TestClaimsOutlastTheProcessAndFilesArePrivate(t *testing.T) {
	config := volclaim.Config{DataDir: filepath.Join(t.TempDir(), "data")}
	c := open(t, config)
	furnish(t, c)
	must(c.Place(t.Context(), request("a", "disk")))
	if _, err := volclaim.Open(t.Context(), config); !errors.Is(err, structs.ErrInUse) {
		t.Errorf("a second Open gave %v", err)
	}
	ok(t, c.Close())

	if _, err := open(t, config).Place(t.Context(), request("b", "disk")); codeOf(err) != structs.CodeWritersExhausted {
		t.Errorf("after a restart: %v", err)
	}
	ok(t, filepath.WalkDir(config.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if mode := must(entry.Info()).Mode(); mode.Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", path, mode)
		}
		return err
	}))
}

func TestFailedOpenFreesTheDirectory(t *testing.T) {
	dir := t.TempDir()
	_, err := volclaim.Open(t.Context(), volclaim.Config{DataDir: dir, Controller: csimanager.ControllerConfig{FenceAfter: time.Minute}})
	if !errors.Is(err, structs.ErrInvalid) {
		t.Fatalf("a fence timeout with no word of liveness gave %v", err)
	}
	open(t, volclaim.Config{DataDir: dir})
}

func TestCloseEndsEveryWait(t *testing.T) {
	c := open(t, volclaim.Config{DataDir: t.TempDir(), NoController: true})
	furnish(t, c)
	must(c.Place(t.Context(), request("a", "disk")))
	waits := []<-chan error{queueUp(t.Context(), c, "b", c.PlaceWith)}
	index := c.Store().Snapshot().Index()
	for _, wait := range []func() error{
		func() error { _, err := c.NodeView(t.Context(), "n1", 0, index); return err },
		func() (err error) {
			for _, err = range c.Events(t.Context(), index) {
			}
			return err
		},
	} {
		ended := make(chan error, 1)
		go func() { ended <- wait() }()
		waits = append(waits, ended)
	}
	ok(t, c.Close())
	for i, ended := range waits {
		if err := <-ended; !errors.Is(err, structs.ErrClosed) {
			t.Errorf("wait %d ended with %v", i, err)
		}
	}
	if _, err := c.Place(t.Context(), request("c", "disk")); !errors.Is(err, structs.ErrClosed) {
		t.Errorf("placing afterwards gave %v", err)
	}
}

func TestRefusalsAreCountedByCode(t *testing.T) {
	sink := metrics.NewInmemSink(1000*time.Hour, 2000*time.Hour)
	c := open(t, volclaim.Config{DataDir: t.TempDir(), Metrics: sink})
	furnish(t, c)
	pinned := request("d", "disk")
	pinned.Node = "n1"
	must(c.PlaceAll(t.Context(), []structs.Request{request("a", "disk"), request("b", "disk"), request("c", "none")}, scheduler.Options{}))
	_, _ = c.Propose(t.Context(), &structs.Reserve{Requests: []structs.Request{pinned}})

	var got []string
	for name, counter := range sink.Data()[0].Counters {
		got = append(got, fmt.Sprint(name, " ", counter.Count))
	}
	slices.Sort(got)
	if want := []string{"volclaim.refusals;code=volume-not-found 1", "volclaim.refusals;code=writers-exhausted 2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSlogAdapterKeepsLevelsNamesAndFields(t *testing.T) {
	var out bytes.Buffer
	logger := volclaim.NewLogger(slog.New(slog.NewTextHandler(&out, nil))).Named("raft").With("id", 1)
	logger.Debug("hidden")
	logger.Info("a")
	logger.Warn("b", "secret", structs.NewSecret("hunter2"))
	logger.Error("c")
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	for i, want := range []string{"INFO msg=a logger=raft id=1", "WARN msg=b logger=raft id=1 secret=<redacted>", "ERROR msg=c logger=raft id=1"} {
		if len(lines) != 3 || !strings.HasSuffix(lines[i], want) {
			t.Fatalf("line %d isn't %q:\n%s", i, want, &out)
		}
	}
}
