package chaos

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// relay stands before a server's port. While either end of a connection is cut
// off, its bytes are held and nothing is closed, as when packets are lost. They
// arrive late once the cut heals.
func (c *cluster) relay(server *process, address string) (advertised string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.ok(err)
	var relaying sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	c.Cleanup(func() { cancel(); listener.Close(); relaying.Wait() })
	relaying.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			relaying.Go(func() { c.carry(ctx, conn, server, address) })
		}
	})
	return listener.Addr().String()
}

func (c *cluster) carry(ctx context.Context, from net.Conn, server *process, address string) {
	defer from.Close()
	to, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer to.Close()
	defer context.AfterFunc(ctx, func() { from.Close(); to.Close() })()

	// The test's own clients reach every server, so a stale leader gets its chance to lie.
	caller := c.ownerOf(from)
	pump := func(dst, src net.Conn) {
		defer dst.Close()
		buffer := make([]byte, 32<<10)
		for {
			n, err := src.Read(buffer)
			for caller != nil && caller != server && (caller.cut.Load() || server.cut.Load()) && ctx.Err() == nil {
				time.Sleep(pollInterval)
			}
			if _, failed := dst.Write(buffer[:n]); failed != nil || err != nil {
				return
			}
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pump(from, to) })
	pump(to, from)
	back.Wait()
}

// ownerOf returns the cluster's process that has dialled, if any.
func (c *cluster) ownerOf(conn net.Conn) *process {
	inode, err := peerInode(conn)
	if err != nil {
		c.Error(err)
	}
	if inode == 0 {
		return nil
	}
	socket := fmt.Sprintf("socket:[%d]", inode)
	for _, p := range append(c.networked(), c.clone) {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.pid.Load()))
		for _, fd := range descriptors {
			if target, err := os.Readlink(fd); err == nil && target == socket {
				return p
			}
		}
	}
	return nil
}
