//go:build !linux

package mountpoint

import (
	"context"
	"errors"

	"github.com/volclaim/volclaim/structs"
)

// Supported says whether this system has mounts that a Table can see.
const Supported = false

func inspect(string) (Mount, error)             { return Mount{}, errors.ErrUnsupported }
func isWritableDirMount(string) (bool, error)   { return false, errors.ErrUnsupported }
func measure(string) (Space, error)             { return Space{}, errors.ErrUnsupported }
func setRoot(string, *structs.RootAccess) error { return errors.ErrUnsupported }
func unmount(string) error                      { return errors.ErrUnsupported }

func setGroup(context.Context, string, map[string]bool, *structs.FSGroup) (Unchanged, error) {
	return Unchanged{}, errors.ErrUnsupported
}
