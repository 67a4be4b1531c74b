// Package placed describes what became of a request, for the packages around the placer. With
// [Result], the placer, the cluster and the client all fail alike.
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
