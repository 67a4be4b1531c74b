package spec

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/volclaim/volclaim/structs"
)

// workload turns a pod's volumes into requests, now that the claims are bound.
func (b *binder) workload(key jobKey, at Position, workload *kubeWorkload) Workload {
	w := Workload{
		Namespace: key.namespace, Job: key.name, Group: key.name, Count: workload.count, Position: at,
		ownerPrefix: ownerPrefix(string(key.namespace), key.name, key.name, key.kind),
	}
	if key.kind == "DaemonSet" && workload.idle == "" {
		w.Count, w.PerNode = 0, true
	}
	for _, v := range workload.volumes {
		var volume workloadVolume
		switch {
		case v.inline != nil:
			var usable bool
			if volume, usable = b.inlineVolume(&w, v, replicaName{prefix: key.name + "-", suffix: "-" + v.name}); !usable {
				continue
			}
		case v.template == nil:
			volume.request = b.request(v, structs.VolumeKey{Namespace: w.Namespace, ID: v.claimName}, nil)
		case v.ephemeral:
			volume = b.templateVolume(&w, v, replicaName{prefix: key.name + "-", suffix: "-" + v.name}, nil)
		default:
			name := replicaName{prefix: v.name + "-" + key.name + "-", first: workload.firstOrdinal}
			volume = b.templateVolume(&w, v, name, b.declaredReplicas(&w, v, name))
		}
		w.volumes = append(w.volumes, volume)
	}
	b.describePods(&w, key, workload)
	return w
}

// request asks for the volume of the claim with the given key. Where the files
// have no such claim, template stands for it, unless it is nil.
func (b *binder) request(v podVolume, key structs.VolumeKey, template *volumeClaim) structs.VolumeRequest {
	request := structs.VolumeRequest{Name: structs.ClaimName(v.name), Source: key.ID, Widest: true}
	claim := template
	if declared, ok := b.kube.claims.byKey[key]; ok {
		claim = &declared.value
	}
	if v.readOnly || b.volumes.byKey[key].value.ReadOnly || claim != nil && claim.onlyReads() {
		request.Intent = structs.IntentRead
	}
	if claim != nil {
		request.Capability = claim.widest(request.Intent)
		// A disk that turns out to be read-only would change the choice, so the state makes it.
		if b.matcher == nil && request.Capability != claim.widest(structs.IntentRead) {
			request.Capability.AccessMode = ""
		}
	}
	request.Capability.AttachmentMode = cmp.Or(v.attachment, request.Capability.AttachmentMode)
	return request
}

// declaredReplicas returns the requests of the replicas that have a claim among
// the files, or get a PersistentVolume. Its work doesn't grow with the count.
func (b *binder) declaredReplicas(w *Workload, v podVolume, name replicaName) map[int]structs.VolumeRequest {
	declared := map[int]structs.VolumeRequest{}
	bindReplica := func(index int) bool {
		key := structs.VolumeKey{Namespace: w.Namespace, ID: name.of(index)}
		if !b.volumes.has(key) && !b.bind(w.Position, key, v.template) {
			if len(b.reserved[key]) == 0 {
				return false
			}
			b.addVolume(w.Position, b.unbound(w.Position, key, v.template))
		}
		declared[index] = b.request(v, key, v.template)
		return true
	}
	for _, ordinal := range b.ordinals[structs.VolumeKey{Namespace: w.Namespace, ID: structs.VolumeID(name.prefix)}] {
		if index := ordinal - name.first; index >= 0 && index < w.Count {
			bindReplica(index)
		}
	}
	// All replicas ask for the same, so once one finds no free volume, no later one will.
	for index := 0; index < w.Count && bindReplica(index); {
		index++
	}
	return declared
}

// templateVolume returns the pattern for the replicas that aren't in declared. They
// share one template with no key, so a million replicas cost no more than one.
func (b *binder) templateVolume(w *Workload, v podVolume, name replicaName, declared map[int]structs.VolumeRequest) workloadVolume {
	volume := workloadVolume{name: &name, declared: declared, request: b.request(v, structs.VolumeKey{}, v.template)}
	template := v.template.spec
	if len(declared) < w.Count || w.PerNode {
		// The first replica that is left stands for all in messages.
		index := 0
		for declared[index].Source != "" {
			index++
		}
		template = b.unbound(w.Position, structs.VolumeKey{Namespace: w.Namespace, ID: name.of(index)}, v.template)
		b.valid(w.Position, template.Validate())
		b.templates = append(b.templates, declaration[structs.VolumeSpec]{w.Position, template})
		template.Namespace, template.ID = "", ""
	}
	volume.request.Template, volume.request.Ephemeral = &template, v.ephemeral
	return volume
}

// indexOrdinal files a name such as data-db-3 under data-db-.
func (b *binder) indexOrdinal(key structs.VolumeKey) {
	cut := strings.LastIndexByte(string(key.ID), '-') + 1
	if ordinal, err := strconv.Atoi(string(key.ID[cut:])); err == nil {
		key.ID = key.ID[:cut]
		b.ordinals[key] = append(b.ordinals[key], ordinal)
	}
}
