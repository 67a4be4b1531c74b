package spec_test

import (
	"fmt"
	"log"

	"github.com/volclaim/volclaim/structs/spec"
)

func ExampleRead() {
	bundle, err := spec.Read([]string{"testdata/job.hcl"}, spec.Options{Vars: map[string]string{"disk": "logs"}})
	if err != nil {
		log.Fatal(err)
	}
	for _, workload := range bundle.Workloads {
		for i := range workload.Count {
			request := workload.Request(i)
			fmt.Println(request.Owner, "claims", request.Volumes[0].VolumeKey(request.Owner))
		}
	}
	// Output:
	// db.main[0] claims "logs[0]" in namespace "prod"
	// db.main[1] claims "logs[1]" in namespace "prod"
}
