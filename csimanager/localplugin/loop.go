//go:build linux

package localplugin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const labelPrefix = "volclaim:"

// A loop is the device that shows a disk image on one node. Readers get one of their own, because a read-only
// mount of a device file doesn't stop writes to the device.
//
// The kernel keeps the device's label, so no record of its number can be lost in a crash or outlive a reboot.
type loop struct {
	image    string
	label    string
	readOnly bool
}

func (p *plugin) loop(volumeID string, readOnly bool) loop {
	image := p.store.volumeContent(volumeID).disk
	return loop{image, labelPrefix + digest(image, p.NodeID, strconv.FormatBool(readOnly)), readOnly}
}

// isAt reports whether path is this device.
func (l loop) isAt(path string) bool {
	label, _ := labelAt(path)
	return label == l.label
}

// labelAt returns no label for a device that was released, also while a last user keeps it open.
func labelAt(path string) (label string, isDevice bool) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeDevice {
		return "", false
	}
	_ = withDevice(path, os.O_RDONLY, func(fd int) error {
		info, err := unix.IoctlLoopGetStatus64(fd)
		if err == nil && info.Flags&unix.LO_FLAGS_AUTOCLEAR == 0 {
			label = unix.ByteSliceToString(info.File_name[:])
		}
		return err
	})
	return label, true
}

// find returns the device's path, or nothing if it is not set up.
func (l loop) find() string {
	files, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, file := range files {
		// The path is as its owner's mount namespace has it, so only the last element tells anything.
		backing, err := os.ReadFile(file)
		if err != nil || !strings.Contains(string(backing), "/"+filepath.Base(l.image)) {
			continue
		}
		if device := "/dev/" + filepath.Base(filepath.Dir(filepath.Dir(file))); l.isAt(device) {
			return device
		}
	}
	return ""
}

// setUp returns the device's path, and makes the device first if need be.
func (l loop) setUp() (string, error) {
	if device := l.find(); device != "" {
		return device, nil
	}
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return "", status.Errorf(codes.FailedPrecondition, "block volumes need loop devices, and so root: %v", err)
	}
	defer control.Close()

	var config unix.LoopConfig
	copy(config.Info.File_name[:], l.label)
	flag := os.O_RDWR
	if l.readOnly {
		flag, config.Info.Flags = os.O_RDONLY, unix.LO_FLAGS_READ_ONLY
	}
	image, err := os.OpenFile(l.image, flag|unix.O_NOFOLLOW, 0)
	if err != nil {
		return "", err
	}
	defer image.Close()
	config.Fd = uint32(image.Fd())

	for range 1000 {
		n, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return "", os.NewSyscallError("find a free loop device", err)
		}
		device := fmt.Sprintf("/dev/loop%d", n)
		err = withDevice(device, os.O_RDWR, func(fd int) error { return unix.IoctlLoopConfigure(fd, &config) })
		if !errors.Is(err, unix.EBUSY) { // Busy: someone else was given the same number, and was quicker.
			return device, err
		}
	}
	return "", status.Error(codes.Unavailable, "every free loop device was taken by another process")
}

func (l loop) release() error { return l.ioctl(unix.LOOP_CLR_FD) }
func (l loop) resize() error  { return l.ioctl(unix.LOOP_SET_CAPACITY) }

func (l loop) ioctl(request uint) error {
	device := l.find()
	if device == "" {
		return nil
	}
	return withDevice(device, os.O_RDONLY, func(fd int) error { return unix.IoctlSetInt(fd, request, 0) })
}

func withDevice(path string, flag int, use func(fd int) error) error {
	device, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return err
	}
	defer device.Close()
	if err := use(int(device.Fd())); err != nil {
		return &os.PathError{Op: "ioctl", Path: path, Err: err}
	}
	return nil
}
