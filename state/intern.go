package state

import (
	"slices"
	"unique"

	"github.com/volclaim/volclaim/structs"
)

// interned returns a copy of a word that many rows have, which they then share. Each command brings
// its own, and so small a string keeps its neighbours in memory alive.
func interned[Word ~string](word Word) Word { return Word(unique.Make(string(word)).Value()) }

func internWords(spec *structs.VolumeSpec) {
	spec.Namespace, spec.Plugin = interned(spec.Namespace), interned(spec.Plugin)
	spec.Capabilities = slices.Clone(spec.Capabilities)
	for i, c := range spec.Capabilities {
		spec.Capabilities[i] = structs.Capability{AccessMode: interned(c.AccessMode), AttachmentMode: interned(c.AttachmentMode)}
	}
}
