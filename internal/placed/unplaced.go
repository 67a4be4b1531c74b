package placed

import (
	"time"

	"github.com/volclaim/volclaim/structs"
)

// Unplaced is a request that a placer has refused. Nothing that it points to may be changed.
type Unplaced struct {
	Request *structs.Request
	// Refusal is the last one.
	Refusal *structs.Refusal
	// Since is when the request's call began. Arrival numbers the requests of calls that overlap, from 1.
	Since    time.Time
	Arrival  uint64
	Priority int
	Early    bool
	// Waiting says that the request is still in the queue.
	Waiting bool
	// Narrowed says that the call's options could have refused what the state admits.
	Narrowed bool
}
