package state_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func inSubdirectory(id structs.VolumeID) structs.VolumeSpec {
	return with(newDisk(id), func(s *structs.VolumeSpec) { s.Parameters = map[string]string{"subDir": "${pvc.metadata.name}"} })
}

func TestDeleteSparesADirectoryThatLevel1MayHaveShared(t *testing.T) {
	ephemeral := with(inSubdirectory("scratch"), func(s *structs.VolumeSpec) { s.Owner = "job" })
	c := newClusterAt(t, 1, inSubdirectory("a"), inSubdirectory("b"), ephemeral)
	c.settle()
	c.do(&structs.RaiseLevel{To: 2}, register(inSubdirectory("new"), inSubdirectory("newer")))
	c.settle()

	c.fails(&structs.DeleteVolume{Volume: key("a")}, structs.ErrInUse, `may share its directory with volume`)
	c.do(release("job"))
	equal(t, c.volume("scratch"), nil)
	c.do(&structs.DeleteVolume{Volume: key("new")}, &structs.DeregisterVolume{Volume: key("a")}, &structs.DeleteVolume{Volume: key("b")})
	equal(t, c.volume("new").Status.State, structs.VolumeDeleting)
	equal(t, c.volume("b").Status.State, structs.VolumeDeleting)
}
