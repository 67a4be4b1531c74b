package csimanager

import (
	"maps"
	"slices"
	"strconv"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/structs"
)

// ephemeralKey is how a driver that was written for Kubernetes knows an inline volume.
const ephemeralKey = "csi.storage.k8s.io/ephemeral"

// volumeContextOf returns the volume context of a publish: the volume's own, with what the
// claim adds. Pod information overrides the volume's keys, so that whoever declares a
// volume can't pose as another pod.
func volumeContextOf(a *mounter.Action, plugin *PluginConfig) (map[string]string, error) {
	var options structs.PublishOptions
	if a.Claim.Publish != nil {
		options = *a.Claim.Publish
	}
	merged, own := make(map[string]string), a.Attachment.Context
	maps.Copy(merged, own)
	var pod map[string]string
	if options.PodInfo || plugin.PodInfo || a.Driver.PodInfo {
		pod = options.Pod.Info(a.Owner)
		maps.Copy(merged, pod)
	}
	for _, key := range slices.Sorted(maps.Keys(options.Context)) {
		_, ofPod := pod[key]
		if value, ok := own[key]; ok && !ofPod && value != options.Context[key] {
			return nil, &structs.Failure{
				Code: structs.CodePluginError, Final: true,
				Message: "the claim's context has another value than the volume's for the key " + strconv.Quote(key),
			}
		}
		merged[key] = options.Context[key]
	}
	if pod != nil || a.Attachment.Inline {
		merged[ephemeralKey] = strconv.FormatBool(a.Attachment.Inline)
	}
	return merged, nil
}
