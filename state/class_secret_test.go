package state_test

import (
	"strings"
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func classWithSecret(name string) *structs.RegisterClass {
	c := class("locked", false)
	c.Class.Secrets.Refs = map[structs.SecretUse]structs.SecretRef{structs.SecretForAll: {Namespace: "keys", Name: name}}
	return c
}

func (c *cluster) secretOf(id structs.VolumeID) string {
	return c.volume(id).Spec.Secrets.Refs[structs.SecretForAll].Name
}

func TestNoUserChoosesTheVolumeNameInASecretsName(t *testing.T) {
	c := newClusterAt(t, 1)
	c.do(classWithSecret("${pv.name}"), register(ofClass("old", "locked")), &structs.RaiseLevel{To: 2}, register(ofClass("admin", "locked")))
	unique := c.volume("admin").Status.CreateName
	check := func(suffix string) {
		t.Helper()
		// The Secret of a volume from level 1 exists under its ID.
		equal(t, []string{c.secretOf("old"), c.secretOf("admin")}, []string{"old" + suffix, unique + suffix})
	}
	check("")
	c.do(register(ofClass("admin", "locked")))
	unique = c.volume("admin").Status.CreateName
	check("")
	c.settle()
	c.do(register(ofClass("old", "locked"), ofClass("admin", "locked")))
	check("")
	c.do(classWithSecret("${pv.name}-2"))
	check("-2")
}

func TestSecretThatIsNamedByAnAnnotationWaitsForIt(t *testing.T) {
	c := newCluster(t)
	annotated := with(ofClass("data", "locked"), func(s *structs.VolumeSpec) { s.Annotations = map[string]string{"team/key": "blue"} })
	c.do(classWithSecret("${pvc.annotations['team/key']}"), register(ofClass("data", "locked")))
	if why := c.volume("data").Spec.WhyNotFilled(2); !strings.Contains(why, `annotation "team/key", which it lacks`) {
		t.Errorf("the reason is %q", why)
	}
	c.do(register(annotated))
	equal(t, []string{c.secretOf("data"), c.volume("data").Spec.WhyNotFilled(2)}, []string{"blue", ""})
}
