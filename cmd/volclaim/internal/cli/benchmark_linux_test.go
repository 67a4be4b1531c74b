package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// fleetFile has ten allocations for each node: half are the replicas of
// StatefulSets with a volume each, and half share one volume for each job.
func fleetFile(nodes int) string {
	var file strings.Builder
	file.WriteString("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: plain}, provisioner: disk}\n")
	for i := range nodes / 100 {
		fmt.Fprintf(&file, `---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db-%[1]d}
spec:
  replicas: 500
  template: {spec: {containers: [{name: main, volumeMounts: [{name: data, mountPath: /data}]}]}}
  volumeClaimTemplates:
    - {metadata: {name: data}, spec: {storageClassName: plain, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: files-%[1]d}
spec: {storageClassName: plain, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web-%[1]d}
spec:
  replicas: 500
  template:
    spec:
      containers: [{name: main, volumeMounts: [{name: files, mountPath: /files}]}]
      volumes: [{name: files, persistentVolumeClaim: {claimName: files-%[1]d}}]
`, i)
	}
	return file.String()
}

// BenchmarkCommand times a whole `volclaim place` process, from its file to its table.
func BenchmarkCommand(b *testing.B) {
	for _, nodes := range []int{1000, 10000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			file := filepath.Join(b.TempDir(), "fleet.yaml")
			if err := os.WriteFile(file, []byte(fleetFile(nodes)), 0o600); err != nil {
				b.Fatal(err)
			}
			var peakKiB float64
			for b.Loop() {
				cmd := exec.Command("volclaim", "place", "--nodes", strconv.Itoa(nodes), file)
				out, err := cmd.CombinedOutput()
				if table := string(out); err != nil || !strings.Contains(table, fmt.Sprintf(" %d,000 allocations placed", nodes/100)) || strings.Count(table, "\n") > 200 {
					b.Fatalf("%v\n%s", err, out)
				}
				peakKiB = max(peakKiB, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss))
			}
			b.ReportMetric(peakKiB/1024, "peak-MiB")
		})
	}
}
