package chaos

import (
	"encoding/binary"
	"fmt"
	"net"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// socketID, socketQuery and socketReply are laid out as in sock_diag(7).
type socketID struct {
	Port, PeerPort       [2]byte
	Address, PeerAddress [16]byte
	Interface            uint32
	Cookie               uint64
}

type socketQuery struct {
	Header           unix.NlMsghdr
	Family, Protocol uint8
	_                [2]byte
	States           uint32
	ID               socketID
}

type socketReply struct {
	_     [4]byte
	ID    socketID
	_     [4]uint32
	Inode uint32
}

// peerInode returns the inode of the other end of a loopback connection, or 0 if that
// is closed. It asks for the one socket: /proc/net/tcp grows with each dial that times
// out, so on a busy machine, reading it makes the next dial time out too.
func peerInode(conn net.Conn) (uint32, error) {
	query := socketQuery{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, ID: socketID{Cookie: ^uint64(0)}}
	query.Header = unix.NlMsghdr{Len: uint32(binary.Size(query)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	caller, relay := conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr)
	binary.BigEndian.PutUint16(query.ID.Port[:], uint16(caller.Port))
	binary.BigEndian.PutUint16(query.ID.PeerPort[:], uint16(relay.Port))
	copy(query.ID.Address[:], caller.IP.To4())
	copy(query.ID.PeerAddress[:], relay.IP.To4())

	answer, err := askKernel(query)
	if err != nil {
		return 0, fmt.Errorf("looking up the socket %s: %w", caller, err)
	}
	if answer.Header.Type == unix.NLMSG_ERROR {
		if errno := syscall.Errno(-int32(binary.NativeEndian.Uint32(answer.Data))); errno != unix.ENOENT {
			return 0, fmt.Errorf("looking up the socket %s: %w", caller, errno)
		}
		return 0, nil
	}
	var reply socketReply
	_, err = binary.Decode(answer.Data, binary.NativeEndian, &reply)
	return reply.Inode, err
}

func askKernel(query socketQuery) (*syscall.NetlinkMessage, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	request, err := binary.Append(nil, binary.NativeEndian, query)
	if err != nil {
		return nil, err
	}
	if _, err := unix.Write(fd, request); err != nil {
		return nil, err
	}
	buffer := make([]byte, 4096)
	n, err := unix.Read(fd, buffer)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseNetlinkMessage(buffer[:n])
	if err != nil {
		return nil, err
	}
	return &messages[0], nil
}

// If no caller were ever found, a partition would cut nothing.
func TestRelayFindsTheSocketThatDialled(t *testing.T) {
	c := &cluster{T: t}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.ok(err)
	defer listener.Close()
	caller, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	c.ok(err)
	defer caller.Close()
	accepted, err := listener.Accept()
	c.ok(err)
	defer accepted.Close()
	file, err := caller.File()
	c.ok(err)
	defer file.Close()
	var stat unix.Stat_t
	c.ok(unix.Fstat(int(file.Fd()), &stat))
	if inode, err := peerInode(accepted); err != nil || uint64(inode) != stat.Ino {
		t.Errorf("got inode %d, %v; want %d", inode, err, stat.Ino)
	}
}
