package csimanager_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/internal/testkit/property"
)

func TestMain(m *testing.M) {
	property.Seed(100)
	goleak.VerifyTestMain(mounttest.Isolated(m))
}
