//go:build !linux

package local

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
)

// CheckMayMount always fails here.
func CheckMayMount() error {
	return fmt.Errorf("mounting volumes needs Linux: %w", errors.ErrUnsupported)
}

// EnsureMayMount always fails here.
func EnsureMayMount(context.Context) error { return CheckMayMount() }

func mountsUnder(string) (int, error) { return 0, nil }

func inOwnProcessGroup(*exec.Cmd) (kill func()) { return func() {} }
