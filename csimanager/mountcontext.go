package csimanager

import (
	"cmp"
	"crypto/sha256"
	"fmt"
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
		pod = podInfo(options.Pod, a.Owner)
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

// podInfo returns the pod and its owner's namespace under Kubernetes' keys.
func podInfo(p structs.Pod, o structs.Owner) map[string]string {
	name := string(o.ID)
	if o.Job != "" {
		if name = o.Job; o.Group != "" && o.Group != o.Job {
			name += "-" + o.Group
		}
		name += "-" + strconv.Itoa(o.Index)
	}
	// Drivers put the UID in paths and labels, where an owner's ID may not fit.
	sum := sha256.Sum256([]byte(o.ID))
	uid := fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
	return map[string]string{
		"csi.storage.k8s.io/pod.name":            cmp.Or(p.Name, name),
		"csi.storage.k8s.io/pod.namespace":       string(o.Namespace.OrDefault()),
		"csi.storage.k8s.io/serviceAccount.name": cmp.Or(p.ServiceAccount, "default"),
		"csi.storage.k8s.io/pod.uid":             cmp.Or(p.UID, uid),
	}
}
