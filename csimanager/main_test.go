package csimanager_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(mounttest.Isolated(m)) }
