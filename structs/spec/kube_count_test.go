package spec_test

import (
	"strings"
	"testing"
)

const claimedVolume = "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]"

func TestWorkloadThatRunsNoPodClaimsNothing(t *testing.T) {
	const deleted = "w, deletionTimestamp: '2024-01-02T03:04:05Z'"
	pod, job := object("Pod", "w", claimedVolume), object("Job", "w", podTemplate)
	for text, why := range map[string]string{
		pod + "status: {phase: Succeeded}":                                              "has finished",
		pod + "status: {phase: Failed}":                                                 "has finished",
		job + "status: {conditions: [{type: Complete, status: 'True'}]}":                "has finished",
		job + "status: {conditions: [{type: Failed, status: 'True'}]}":                  "has finished",
		object("Pod", deleted, claimedVolume):                                           "is being deleted",
		object("DaemonSet", deleted, podTemplate):                                       "is being deleted",
		object("Job", "w", "suspend: true, "+podTemplate):                               "is suspended",
		object("CronJob", "w", "suspend: true, jobTemplate: {spec: {"+podTemplate+"}}"): "is suspended",
		object("Pod", "w", "schedulingGates: [{name: g}], "+claimedVolume):              "waits for its schedulingGates",
	} {
		bundle := parse(t, text)
		equal(t, allocations(bundle), nil)
		warns(t, bundle, why)
	}
	for _, text := range []string{
		pod + "status: {phase: Pending}",
		job + "status: {failed: 1, conditions: [{type: Failed, status: 'False'}]}",
		object("Job", "w", "suspend: false, parallelism: 5, completions: 3, "+podTemplate) + "status: {succeeded: 2}",
		object("CronJob", "cron", "suspend: true") + "---\n" + object("Job", "w, ownerReferences: [{kind: CronJob, name: cron}]", podTemplate),
	} {
		equal(t, allocations(parse(t, text)), []string{"w.w[0] c"})
	}
}

func autoscaler(spec string) string {
	return "apiVersion: autoscaling/v2\n" + object("HorizontalPodAutoscaler", "h", "scaleTargetRef: {kind: Deployment, name: w}, "+spec)
}

func TestAutoscalerKeepsTheCountInItsRange(t *testing.T) {
	scaler := autoscaler("minReplicas: 2, maxReplicas: 4")
	for replicas, want := range map[string]int{"null": 2, "0": 0, "3": 3, "9": 4} {
		bundle := parse(t, object("Deployment", "w", "replicas: "+replicas+", "+podTemplate), scaler, claim("c", "1", ""))
		equal(t, bundle.Workloads[0].Count, want)
		warns(t, bundle)
	}
	equal(t, parse(t, object("Deployment", "w, namespace: other", podTemplate), scaler).Workloads[0].Count, 1)
	exclusive := strings.Replace(claim("c", "1", ""), "Once", "OncePod", 1)
	warns(t, parse(t, autoscaler("maxReplicas: 4"), object("Deployment", "w", podTemplate), exclusive), "f1:1: the autoscaler may raise the replicas to 4")
	warns(t, parse(t, scaler, autoscaler("maxReplicas: 9")), "has one at f1:1", `Deployment "w" is not among the files`)
	refusal{strings.Replace(scaler, "scaler", "scalar", 1), 2, `did you mean "HorizontalPodAutoscaler"`}.check(t)
	refusal{autoscaler("minReplicas: 2, maxReplicas: 1"), 4, "above maxReplicas"}.check(t)
}

func TestPodIsAPartOfItsDeploymentWithoutTheReplicaSet(t *testing.T) {
	pod := object("Pod", "w-5d9-x, labels: {pod-template-hash: 5d9}, ownerReferences: [{kind: ReplicaSet, name: w-5d9}]", claimedVolume)
	bundle := parse(t, pod, object("Deployment", "w", podTemplate))
	equal(t, allocations(bundle), []string{"w.w[0] c"})
	warns(t, bundle, `a part of Deployment "w"`)
	equal(t, len(parse(t, pod, object("Deployment", "other", podTemplate)).Workloads), 2)
}

func TestRollingUpdateThatCannotFinishIsWarnedOf(t *testing.T) {
	exclusive, never := strings.Replace(claim("c", "1", ""), "Once", "OncePod", 1), []string{"could never finish"}
	for strategy, want := range map[string][]string{
		"type: RollingUpdate":                  never,
		"rollingUpdate: {maxUnavailable: 50%}": never,
		"rollingUpdate: {maxUnavailable: 1}":   nil,
		"rollingUpdate: {maxSurge: 0}":         nil,
		"type: Recreate":                       nil,
	} {
		deployment := object("Deployment", "w", "strategy: {"+strategy+"}, "+podTemplate)
		warns(t, parse(t, deployment, exclusive), want...)
		warns(t, parse(t, deployment, claim("c", "1", "")))
	}
}
