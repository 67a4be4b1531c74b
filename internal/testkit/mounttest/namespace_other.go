//go:build !linux

package mounttest

import "errors"

func runInNamespace() (int, error)         { return 0, errors.ErrUnsupported }
func probeMount(string) error              { return errors.ErrUnsupported }
func probeLoop() error                     { return errors.ErrUnsupported }
func mountsUnder(string) ([]string, error) { return nil, nil }
func detach(string) error                  { return errors.ErrUnsupported }
