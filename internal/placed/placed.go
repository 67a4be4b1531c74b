// Package placed turns the outcome of a batch of one into the results of a single
// placement, so that the placer, the cluster and the client all fail alike.
package placed

import (
	"fmt"

	"github.com/volclaim/volclaim/structs"
)

// Result takes the outcome and the error of the batch. A placement stands whatever
// the error, since its claims are committed.
func Result(placement *structs.Placement, refusal *structs.Refusal, err error) (*structs.Placement, error) {
	switch {
	case placement != nil:
		return placement, nil
	case refusal == nil:
		return nil, err
	case err == nil:
		return nil, refusal
	default:
		return nil, fmt.Errorf("%w: %w", err, refusal)
	}
}
