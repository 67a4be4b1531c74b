//go:build !linux

package csimanager_test

import (
	"errors"
	"testing"

	"github.com/volclaim/volclaim/csimanager"
)

func TestNodeIsUnsupportedOffLinux(t *testing.T) {
	if _, err := csimanager.OpenNode(csimanager.NodeConfig{Dir: t.TempDir()}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}
