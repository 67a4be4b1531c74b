package spec

import (
	"encoding/base64"
	"strings"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

func (l *loader) readSecret(v syntax.Value) {
	if at, ok := v.First("sops"); ok {
		at.Warnf("skipped: %s", sopsFile)
		return
	}
	// A line that has lost its indentation may be a secret, so no unknown key is named.
	v.Check(syntax.Keys{Read: "metadata data stringData", Partial: true})
	meta, entries := readNamedMeta(v, "Secret"), map[string]structs.Secret{}
	for _, entry := range v.Secret().Get("data").Entries() {
		encoded := strings.TrimRight(strings.Join(strings.Fields(entry.Literal()), ""), "=")
		text, err := base64.RawStdEncoding.DecodeString(encoded)
		if err != nil {
			entry.Failf("%s is not base64; put plain text under stringData", syntax.Quote(entry.Name()))
		}
		entries[entry.Name()] = newSecret(entry, string(text))
	}
	for _, entry := range v.Secret().Get("stringData").Entries() {
		entries[entry.Name()] = newSecret(entry, entry.Literal())
	}
	ref := structs.SecretRef{Namespace: meta.namespace, Name: meta.name}
	if l.kube.secrets.add(l, l.at(v), "Secret "+syntax.Quote(ref.Name), ref, entries) {
		if l.bundle.Secrets == nil {
			l.bundle.Secrets = map[structs.SecretRef]map[string]structs.Secret{}
		}
		l.bundle.Secrets[ref] = entries
	}
}

func setSecretRef(secrets *structs.Secrets, use structs.SecretUse, ref structs.SecretRef) {
	if secrets.Refs == nil {
		secrets.Refs = map[structs.SecretUse]structs.SecretRef{}
	}
	secrets.Refs[use] = ref
}
