//go:build !linux

package cli

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
)

func checkMayMount() error {
	return fmt.Errorf("mounting volumes needs Linux: %w", errors.ErrUnsupported)
}

func ensureMayMount(context.Context) error { return checkMayMount() }

func mountsUnder(string) (int, error) { return 0, nil }

func inOwnGroup(*exec.Cmd) (kill func()) { return func() {} }
