package durable_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/volclaim/volclaim/internal/durable"
)

func TestNoFlippedBitGivesAnotherValue(t *testing.T) {
	path, want := filepath.Join(t.TempDir(), "value.json"), map[string]int{"term": 12345}
	if err := durable.WriteJSON(path, &want); err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for bit := range 8 * len(data) {
		data[bit/8] ^= 1 << (bit % 8)
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		data[bit/8] ^= 1 << (bit % 8)
		var got map[string]int
		if err := durable.ReadJSON(path, &got); !errors.Is(err, durable.ErrDamaged) && (err != nil || len(got) != 1 || got["term"] != 12345) {
			t.Errorf("bit %d: got %v, %v", bit, got, err)
		}
	}
}
