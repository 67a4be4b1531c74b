package cli

import (
	"cmp"
	"encoding/json"
	"os"
	"sync"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/structs"
)

// traceFile gets a line of JSON for each CSI call.
type traceFile struct {
	mu   sync.Mutex
	file *os.File
	err  error
}

type traceLine struct {
	Method   string             `json:"method"`
	VolumeID structs.ExternalID `json:"volume_id"`
	Node     structs.NodeID     `json:"node"`
	ReadOnly bool               `json:"readonly"`
	Code     string             `json:"code"`
	StartNS  int64              `json:"start_ns"`
	EndNS    int64              `json:"end_ns"`
	Plugin   structs.PluginID   `json:"plugin"`
}

func createTrace(path string) (*traceFile, error) {
	file, err := os.Create(path)
	return &traceFile{file: file}, err
}

func (t *traceFile) record(call csimanager.Trace) {
	line := traceLine{call.Method, call.Volume, call.Node, call.ReadOnly, call.Code, call.Start.UnixNano(), call.End.UnixNano(), call.Plugin}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.err = cmp.Or(t.err, json.NewEncoder(t.file).Encode(line))
}

// Close returns the first error of any write.
func (t *traceFile) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return cmp.Or(t.err, t.file.Close())
}
