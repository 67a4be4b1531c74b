//go:build linux

package localplugin

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
)

const serveVariable = "LOCALPLUGIN_TEST_SERVE"

// serveUntilKilled is node "a" in a process of its own. It holds the lock of a call on the volume "busy", and ends
// with its input if the test never kills it.
func serveUntilKilled(dir string) {
	s := cloud{dir: dir}.store()
	if _, err := Listen(filepath.Join(dir, "a.sock"), Config{Root: s.root, NodeID: "a"}); err != nil {
		panic(err)
	}
	release, err := s.acquire(controllerCall("busy"))
	if err != nil {
		panic(err)
	}
	fmt.Println()
	_, _ = io.Copy(io.Discard, os.Stdin)
	release()
	os.Exit(0)
}

func TestKilledServerKeepsItsVolumesAndLosesItsLocksAndSocket(t *testing.T) {
	mounttest.Require(t)
	c := newCloud(t)
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe")
	cmd.Env, cmd.Stderr = append(os.Environ(), serveVariable+"="+c.dir), os.Stderr
	ready, err := cmd.StdoutPipe()
	must(t, err, errOf(cmd.StdinPipe()), cmd.Start(), errOf(ready.Read(make([]byte, 1))))

	a, b := c.dial("a"), c.start("b", Config{})
	d := a.create("v", files(singleNodeWriter))
	must(t, write(a.mount(d), "kept"))
	wantCode(t, codes.Aborted, b.detach(disk{id: "busy"}))
	must(t, cmd.Process.Kill())
	_ = cmd.Wait()

	must(t, b.detach(disk{id: "busy"}))
	wantCode(t, codes.FailedPrecondition, b.attach(d))
	a = c.start("a", Config{})
	wantCode(t, codes.AlreadyExists, a.publish(d, "t", true))
	a.unmount(d)
	wantText(t, b.mount(d), "kept")
	b.unmount(d)
}

func TestEachFormOfEndpointServesAndCloseLeavesNothing(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	dir := mounttest.TempDir(t)
	socket := filepath.Join(dir, "new", "s")
	for _, endpoint := range []string{"unix://" + socket, "unix:" + socket, socket} {
		server, err := Listen(endpoint, Config{Root: dir})
		must(t, err)
		if info, err := os.Stat(socket); err != nil || info.Mode().Perm() != 0o600 || server.Endpoint() != "unix://"+socket {
			t.Errorf("%s is served at %s: %v, %v", endpoint, server.Endpoint(), info, err)
		}
		if must(t, server.Close(), server.Close()); exists(socket) {
			t.Error("the socket is left")
		}
	}
}

func TestListenRefusesBadInputAndChangesNothing(t *testing.T) {
	c := newCloud(t)
	a := c.start("a", Config{})
	root, free := filepath.Join(c.dir, "unused"), filepath.Join(c.dir, "free.sock")
	must(t, write(c.dir, "data"))
	if _, err := Listen(a.server.Endpoint(), Config{Root: root}); !errors.Is(err, unix.EADDRINUSE) {
		t.Errorf("a live socket gave %v", err)
	}
	for want, err := range map[string]error{
		"not a socket":      errOf(Listen(filepath.Join(c.dir, "f"), Config{Root: root})),
		"not a Unix socket": errOf(Listen("tcp://127.0.0.1:0", Config{Root: root})),
		"the limit is 107":  errOf(Listen(free+strings.Repeat("x", 100), Config{Root: root})),
		"root directory":    errOf(Listen(free, Config{})),
		"attach limit":      errOf(Listen(free, Config{Root: root, MaxVolumes: -1})),
		"capacity":          errOf(Listen(free, Config{Root: root, CapacityBytes: -1})),
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if exists(root) || exists(free) {
		t.Error("a refused server left files")
	}
	wantText(t, c.dir, "data")
	must(t, errOf(a.Probe(t.Context(), &csi.ProbeRequest{})))
}
