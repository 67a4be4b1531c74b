package admin

import (
	"fmt"
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// noLimit is the value of a flag that removes a limit.
const noLimit = "unlimited"

// NewQuota returns `volclaim quota`.
func NewQuota() *cobra.Command {
	var volumes, bytes string
	var cmd *cobra.Command
	cmd = newChange("quota", "Limit the volumes and bytes of a namespace", 0, func(s *state.Snapshot, namespace structs.Namespace, _ []string) (_ *operation, err error) {
		quota := structs.Quota{Namespace: namespace}
		if stored := s.Quota(namespace); stored != nil {
			quota = *stored
		}
		if cmd.Flags().Changed("volumes") {
			quota.Volumes, err = parseVolumeLimit(volumes)
		}
		if cmd.Flags().Changed("bytes") && err == nil {
			quota.Bytes, err = parseByteLimit(bytes)
		}
		op, used := withoutStorage(&structs.SetQuotas{Quotas: []structs.Quota{quota}}), s.QuotaUsage(namespace)
		if !quota.Volumes.Allows(used.Volumes) || quota.Bytes.Bounded && used.Bytes > quota.Bytes.Max {
			op.warning = fmt.Sprintf("namespace %q has more than that already; its volumes stay, and it can't grow", namespace)
		}
		return op, err
	})
	cmd.Example = "  volclaim quota --data-dir data -n team --volumes 20 --bytes 500GiB"
	cmd.Flags().StringVar(&volumes, "volumes", "", "allow this `number` of volumes, or "+noLimit)
	cmd.Flags().StringVar(&bytes, "bytes", "", "allow this `size` in all, such as 500GiB, or "+noLimit)
	cmd.MarkFlagsOneRequired("volumes", "bytes")
	return cmd
}

func parseVolumeLimit(text string) (structs.Limit, error) {
	if text == noLimit {
		return structs.Limit{}, nil
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < 0 {
		return structs.Limit{}, fmt.Errorf("--volumes %q is not a number of volumes, or %s", text, noLimit)
	}
	return structs.AtMost(count), nil
}

func parseByteLimit(text string) (structs.ByteLimit, error) {
	if text == noLimit {
		return structs.ByteLimit{}, nil
	}
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes > math.MaxInt64 {
		return structs.ByteLimit{}, fmt.Errorf("--bytes %q is not a size such as 500GiB, or %s", text, noLimit)
	}
	return structs.ByteLimit{Bounded: true, Max: int64(bytes)}, nil
}
