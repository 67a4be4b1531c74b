//go:build !linux

package localplugin

import (
	"errors"
	"fmt"
)

func listen(string, Config) (*Server, error) {
	return nil, fmt.Errorf("the local plugin needs Linux: %w", errors.ErrUnsupported)
}
