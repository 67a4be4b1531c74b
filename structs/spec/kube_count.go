package spec

import (
	"fmt"
	"strings"

	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// This file decides how many pods a workload runs now, which replicas alone doesn't say.

const suspended = "is suspended"

// whyWorkloadIsIdle says why Kubernetes would start no pod for a workload, or returns "".
// What `kubectl get` prints is full of pods and jobs that have let go of their volumes.
func whyWorkloadIsIdle(object, pod syntax.Value, kind string) string {
	spec, status := object.Get("spec"), object.Get("status")
	switch phase := status.Get("phase").Text(); {
	case object.Get("metadata").Get("deletionTimestamp").Text() != "":
		return "is being deleted"
	case kind == "Pod" && (phase == "Succeeded" || phase == "Failed"), kind == "Job" && jobHasFinished(status):
		return "has finished"
	case (kind == "Job" || kind == "CronJob") && spec.Get("suspend").Bool():
		return suspended
	case pod.Get("spec").Get("schedulingGates").Given():
		return "waits for its schedulingGates"
	}
	return ""
}

func jobHasFinished(status syntax.Value) bool {
	for _, condition := range status.Get("conditions").Items() {
		if kind := condition.Get("type").Text(); (kind == "Complete" || kind == "Failed") && strings.EqualFold(condition.Get("status").Text(), "true") {
			return true
		}
	}
	return status.Get("completionTime").Text() != ""
}

// readJobCount returns parallelism, or the completions that are left if those are fewer.
func readJobCount(spec, status syntax.Value) int {
	count := spec.Get("parallelism").Count(1)
	if completions := spec.Get("completions"); completions.Present() {
		count = min(count, max(completions.Count(0)-status.Get("succeeded").Count(0), 0))
	}
	return count
}

// isPart reports whether the workload's owner is among the files, and stands for it.
// A Job runs on after its CronJob has been suspended.
func (l *loader) isPart(w *kubeWorkload) bool {
	owner, ok := l.kube.workloads.byKey[w.controller]
	return ok && (w.controller.kind != "CronJob" || owner.value.idle != suspended)
}

// autoscaler is the range in which a workload's count is kept.
type autoscaler struct{ least, most int }

// readAutoscaler reads a HorizontalPodAutoscaler.
func (l *loader) readAutoscaler(object syntax.Value) {
	spec := object.Get("spec").Check(syntax.Keys{Read: "scaleTargetRef minReplicas maxReplicas", Partial: true})
	scaler := autoscaler{least: spec.Get("minReplicas").Count(1)}
	if scaler.most = spec.Get("maxReplicas").Count(MaxAllocations); scaler.least > scaler.most {
		spec.Get("minReplicas").Failf("minReplicas is above maxReplicas")
	}
	target := spec.Get("scaleTargetRef")
	key := jobKey{readMeta(object).namespace, target.Get("kind").Text(), target.Get("name").Text()}
	if first, ok := l.kube.autoscalers[key]; !ok {
		l.kube.autoscalers[key] = declaration[autoscaler]{l.at(object), scaler}
	} else if first.value != scaler {
		object.Warnf("the autoscaler is skipped: %s %s has one at %s", syntax.Clip(key.kind), syntax.Quote(key.name), first.at)
	}
}

// settleCount gives a workload the count that it has once all files are applied.
func (l *loader) settleCount(key jobKey, at Position, w *kubeWorkload) {
	// An autoscaler leaves a workload alone that has been scaled to zero.
	if scaler, ok := l.kube.autoscalers[key]; ok && w.count > 0 {
		w.count = min(max(w.count, scaler.value.least), scaler.value.most)
	}
	if w.idle != "" {
		if w.count = 0; len(w.volumes) > 0 {
			l.warnf(at, "%s %s %s, so it claims no volume", key.kind, syntax.Quote(key.name), w.idle)
		}
	}
}

func (l *loader) cautionOfAutoscaler(key jobKey, w *Workload) {
	if scaler, ok := l.kube.autoscalers[key]; ok && w.Count > 0 && scaler.value.most > w.Count {
		text := fmt.Sprintf("the autoscaler may raise the replicas to %d, and the new pods would be blocked", scaler.value.most)
		l.cautions = append(l.cautions, caution{Warning{scaler.at, text}, w.Namespace, w.volumes, false})
	}
}
