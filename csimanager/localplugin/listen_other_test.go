//go:build !linux

package localplugin

import (
	"errors"
	"testing"
)

func TestListenIsUnsupported(t *testing.T) {
	if _, err := Listen("csi.sock", Config{Root: t.TempDir()}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}
