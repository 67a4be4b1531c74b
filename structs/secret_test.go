package structs_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-msgpack/v2/codec"

	"github.com/volclaim/volclaim/structs"
)

const hidden = "hunter2"

func secretSpec() *structs.VolumeSpec {
	spec, secret := declaring(structs.SingleNodeWriter), structs.NewSecret(hidden)
	spec.Secrets.Inline, spec.Mount.Flags = map[string]structs.Secret{"password": secret}, []structs.Secret{secret}
	return spec
}

// carriers hold a secret in each of the ways that a host might print one.
func carriers() []any {
	secret, spec := structs.NewSecret(hidden), secretSpec()
	return []any{
		secret, &secret, []structs.Secret{secret}, spec, *spec, spec.Mount, spec.Secrets, &structs.Volume{Spec: *spec},
		&structs.Attachment{Mount: spec.Mount, Secrets: spec.Secrets}, &structs.Class{Mount: spec.Mount, Secrets: spec.Secrets},
		structs.Proposal{Command: &structs.RegisterVolumes{Volumes: []structs.VolumeSpec{*spec}}},
		structs.VolumeRequest{Mount: spec.Mount, Template: spec},
		// fmt calls no method on an unexported field.
		struct{ s structs.Secret }{secret}, struct{ s *structs.Secret }{&secret},
		struct{ s structs.VolumeSpec }{*spec}, struct{ s *structs.VolumeSpec }{spec}, struct{ s any }{secret},
	}
}

func checkHidden(t *testing.T, printer, text string) {
	t.Helper()
	lower := strings.ToLower(text)
	if text == "" || strings.Contains(lower, hidden) || strings.Contains(lower, hex.EncodeToString([]byte(hidden))) {
		t.Errorf("%s shows %q", printer, text)
	}
}

func TestNoFormatVerbShowsASecret(t *testing.T) {
	for _, verb := range "vsqxXdcbeEfFgGoOptTUw" {
		for _, flags := range []string{"", "+", "#", "20.10"} {
			format := "%" + flags + string(verb)
			for _, carrier := range carriers() {
				checkHidden(t, format, fmt.Errorf(format, carrier).Error())
			}
		}
	}
	if got := fmt.Sprint(secretSpec().Mount.Flags); got != "["+structs.Redacted+"]" {
		t.Errorf("flags print as %s", got)
	}
}

func TestNoLoggerOrJSONShowsASecret(t *testing.T) {
	var out bytes.Buffer
	for name, log := range map[string]func(string, ...any){
		"slog text":  slog.New(slog.NewTextHandler(&out, nil)).Info,
		"slog JSON":  slog.New(slog.NewJSONHandler(&out, nil)).Info,
		"hclog text": hclog.New(&hclog.LoggerOptions{Output: &out}).Info,
		"hclog JSON": hclog.New(&hclog.LoggerOptions{Output: &out, JSONFormat: true}).Info,
		"JSON":       func(_ string, args ...any) { _ = json.NewEncoder(&out).Encode(args) },
	} {
		for _, carrier := range carriers() {
			out.Reset()
			log("mounting", "value", carrier)
			checkHidden(t, name, out.String())
		}
	}
}

func TestWhatWasDisplayedIsRefusedAsInput(t *testing.T) {
	shown, err := json.Marshal(secretSpec())
	if err != nil {
		t.Fatal(err)
	}
	marker := structs.NewSecret(structs.Redacted)
	flags, secrets := structs.MountOptions{Flags: []structs.Secret{marker}}, structs.Secrets{Inline: map[string]structs.Secret{"password": marker}}
	flagged, keyed := secretSpec(), secretSpec()
	flagged.Mount, keyed.Secrets = flags, secrets
	for name, err := range map[string]error{
		"JSON":             json.Unmarshal(shown, new(structs.VolumeSpec)),
		"a volume's flag":  flagged.Validate(),
		"a volume's key":   keyed.Validate(),
		"a class's flag":   (&structs.Class{ID: "fast", Plugin: "disk", Mount: flags}).Validate(),
		"a class's key":    (&structs.Class{ID: "fast", Plugin: "disk", Secrets: secrets}).Validate(),
		"a request's flag": (&structs.Request{Owner: structs.Owner{ID: "a"}, Volumes: []structs.VolumeRequest{{Source: "data", Mount: flags}}}).Validate(),
	} {
		if !errors.Is(err, structs.ErrInvalid) || !strings.Contains(err.Error(), "give its real value") {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestSecretIsReadFromJSONAndSurvivesMsgpack(t *testing.T) {
	var typed structs.Secret
	if err := json.Unmarshal([]byte(`"`+hidden+`"`), &typed); err != nil || typed.Reveal() != hidden {
		t.Errorf("JSON gave %q, %v", typed.Reveal(), err)
	}
	var data []byte
	var got structs.VolumeSpec
	handle := new(codec.MsgpackHandle)
	codec.NewEncoderBytes(&data, handle).MustEncode(secretSpec())
	codec.NewDecoderBytes(data, handle).MustDecode(&got)
	if !got.Equal(secretSpec()) || got.Mount.Flags[0].Reveal() != hidden {
		t.Errorf("msgpack gave %+v", got)
	}
}

func TestReferenceForOneUseGoesBeforeTheOneForAll(t *testing.T) {
	secrets := structs.Secrets{Refs: map[structs.SecretUse]structs.SecretRef{
		structs.SecretForAll: {Name: "general"}, structs.SecretForStage: {Name: "node"},
	}}
	stage, _ := secrets.Ref(structs.SecretForStage)
	attach, _ := secrets.Ref(structs.SecretForAttach)
	if _, found := (structs.Secrets{}).Ref(structs.SecretForStage); found || stage.Name != "node" || attach.Name != "general" {
		t.Errorf("got %s and %s; found without any: %v", stage, attach, found)
	}
}
