//go:build !linux

package mountpoint

import (
	"errors"

	"github.com/volclaim/volclaim/structs"
)

// Supported says whether this system has mounts that a Table can see.
const Supported = false

func inspect(string) (Mount, error)             { return Mount{}, errors.ErrUnsupported }
func measure(string) (Space, error)             { return Space{}, errors.ErrUnsupported }
func setRoot(string, *structs.RootAccess) error { return errors.ErrUnsupported }
