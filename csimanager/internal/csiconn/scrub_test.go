package csiconn

import (
	"os"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"pgregory.net/rapid"

	"github.com/volclaim/volclaim/internal/testkit/property"
	"github.com/volclaim/volclaim/structs"
)

func TestScrubHidesSecretsAndFlagsAndKeepsTheRest(t *testing.T) {
	mount := structs.MountOptions{Flags: []structs.Secret{structs.NewSecret("ro"), structs.NewSecret("user=ann,pass=hunter2")}}
	request := &csi.NodeStageVolumeRequest{
		Secrets:          map[string]string{"a": "top secret\n", "b": `q"<x>/y`, "c": "abcdef", "d": "defghi", "empty": ""},
		VolumeCapability: NodeCapability(structs.Capability{}, mount, 0),
	}
	for message, want := range map[string]string{
		"error from mount -o ro,user=ann,pass=hunter2": "error from mount -o #,#",
		"bad password xhunter2x for ann, cannot mount": "bad password x#x for #, cannot mount",
		"key 'top secret' refused":                     "key '#' refused",
		`got "top secret\n" and "q\"<x>/y"`:            `got "#" and "#"`,
		`{"k":"q\"\u003cx\u003e/y"}`:                   `{"k":"#"}`,
		"GET /?key=top+secret, Basic YWJjZGVm":         "GET /?key=#, Basic #",
		"overlap abcdefghi":                            "overlap #",
	} {
		if got := strings.ReplaceAll(scrub(message, request), structs.Redacted, "#"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestNoSecretSurvivesScrubbingWhereverItStands(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret, around := rapid.StringMatching(`[AB"\n]{5,8}`).Draw(t, "secret"), rapid.StringMatching(`[AB" ]{0,8}`)
		message := around.Draw(t, "before") + secret + around.Draw(t, "between") + secret
		if got := scrub(message, &csi.DeleteVolumeRequest{Secrets: map[string]string{"key": secret}}); strings.Contains(got, secret) {
			t.Errorf("got %q", got)
		}
	})
}

func TestMain(m *testing.M) {
	property.Seed(100)
	os.Exit(m.Run())
}
