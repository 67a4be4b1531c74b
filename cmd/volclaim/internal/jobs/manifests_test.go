package jobs

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

// manifests is a user's folder of Kubernetes files, each with one object. Names and sizes
// come from small sets, so that the objects often compete.
type manifests struct {
	*rand.Rand
	files map[string]*manifest
}

// manifest is a text with holes. An edit fills one hole anew, and leaves the others.
type manifest struct {
	format  string
	choices [][]string
	values  []any
}

func (m *manifest) text() string { return fmt.Sprintf(m.format, m.values...) }

var (
	sizes      = []string{"1Gi", "1Gi", "2Gi", "3Gi"}
	classNames = []string{"", `storageClassName: "",`, "storageClassName: fast,", "storageClassName: fast,", "storageClassName: manual,"}
	policies   = []string{"Retain", "Delete"}
	bindings   = []string{"Immediate", "WaitForFirstConsumer"}
	selectors  = []string{"", "", "", "", "selector: {matchLabels: {tier: a}},"}
	handles    = []string{"h0", "h1", "h2", "h3", "h4"}
	claimKeys  = []structs.VolumeKey{{Namespace: "a", ID: "c0"}, {Namespace: "a", ID: "c1"}, {Namespace: "a", ID: "data-db-0"}, {Namespace: "b", ID: "c0"}}
)

func claimRef(key structs.VolumeKey) string {
	return fmt.Sprintf("claimRef: {namespace: %s, name: %s},", string(key.Namespace), string(key.ID))
}

// mostly returns choices among which usual is the likeliest.
func mostly(usual string, others ...string) []string {
	return append(slices.Repeat([]string{usual}, 3*len(others)), others...)
}

func newManifests(r *rand.Rand) *manifests {
	m := &manifests{r, map[string]*manifest{}}
	const class = "kind: StorageClass\nmetadata: {name: %s, annotations: {storageclass.kubernetes.io/is-default-class: '%%s'}}\n" +
		"provisioner: %s\nreclaimPolicy: %%s\nvolumeBindingMode: %%s"
	m.add("fast", fmt.Sprintf(class, "fast", "disk"), []string{"true", "false"}, policies, bindings)
	m.add("manual", fmt.Sprintf(class, "manual", "kubernetes.io/no-provisioner"), mostly("false", "true"), policies, bindings)

	var refs, names []string
	for _, key := range claimKeys {
		refs = append(refs, claimRef(key))
	}
	inZone := "nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, values: [%s]}]}]}},"
	for i, handle := range handles {
		name := fmt.Sprint("pv", i)
		names = append(names, "volumeName: "+name+",")
		m.add(name, "kind: PersistentVolume\nmetadata: {name: "+name+", labels: {tier: %s}}\nspec: {accessModes: [ReadWriteOnce], "+
			"csi: {driver: disk, volumeHandle: %s}, capacity: {storage: %s}, persistentVolumeReclaimPolicy: %s, %s %s %s}\nstatus: {phase: %s}",
			[]string{"a", "b"}, mostly(handle, handles[(i+1)%len(handles)]), sizes, policies, classNames, mostly("", refs...),
			[]string{"", fmt.Sprintf(inZone, "x"), fmt.Sprintf(inZone, "z")}, mostly("Available", "Bound", "Released"))
	}
	const asked = "accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}, %s %s"
	for i, key := range claimKeys {
		meta := "metadata: {namespace: " + string(key.Namespace) + ", name: " + string(key.ID) + "}\n"
		m.add(fmt.Sprint("claim", i), "kind: PersistentVolumeClaim\n"+meta+"spec: {"+asked+" %s}", sizes, classNames, selectors, mostly("", names...))
		m.add(fmt.Sprint("pod", i), "kind: Pod\n"+meta+"spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: "+string(key.ID)+"}}]}")
	}
	m.add("db", "kind: StatefulSet\nmetadata: {namespace: a, name: db}\nspec: {replicas: %s, template: {spec: {}}, "+
		"volumeClaimTemplates: [{metadata: {name: data}, spec: {"+asked+"}}]}", []string{"1", "2"}, sizes, classNames, selectors)
	return m
}

// describe adds a PersistentVolume for a disk that has been created. Its file has the
// disk's ID as its name, and the reclaim policy as its first value.
func (m *manifests) describe(v *structs.Volume) {
	id := string(v.Status.ExternalID)
	m.add(id, "kind: PersistentVolume\nmetadata: {name: "+id+"}\nspec: {accessModes: [ReadWriteOnce], storageClassName: fast, "+
		"csi: {driver: disk, volumeHandle: "+id+"}, persistentVolumeReclaimPolicy: %s, capacity: {storage: %s}, %s}",
		mostly("Retain", "Delete"), []string{fmt.Sprint(v.Spec.Capacity.MinBytes)}, []string{"", claimRef(v.Key())})
}

func (m *manifests) add(name, format string, choices ...[]string) {
	file := &manifest{format: format, choices: choices}
	for _, values := range choices {
		file.values = append(file.values, values[m.IntN(len(values))])
	}
	m.files[name] = file
}

// nextCall edits a few files, and returns some of all, in any order.
func (m *manifests) nextCall() []spec.File {
	names := slices.Sorted(maps.Keys(m.files))
	m.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	var files []spec.File
	for _, name := range names[:1+m.IntN(len(names))] {
		file := m.files[name]
		if len(file.choices) > 0 && m.IntN(6) == 0 {
			hole := m.IntN(len(file.choices))
			file.values[hole] = file.choices[hole][m.IntN(len(file.choices[hole]))]
		}
		files = append(files, spec.File{Name: name, Data: []byte(file.text())})
	}
	return files
}
