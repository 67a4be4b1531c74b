package csimanager

import (
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/volclaim/volclaim/structs"
)

// SecretResolver returns the secrets that a reference names. It is called on the
// plugin's machine just before each call, from many goroutines at once. Its error is
// shown in status, so it must hold no secret.
type SecretResolver func(ctx context.Context, ref structs.SecretRef) (map[string]structs.Secret, error)

// errSecretNotText keeps a call back until the host corrects a secret that it resolves.
// If the call were tried, its failure would be final.
var errSecretNotText = errors.New("is not UTF-8 text, so no plugin can be sent it")

// secrets returns what a call for the use is to carry. A resolved secret takes the
// place of an inline one of the same name. With errSecretNotText it still returns them all.
func (ps *Plugins) secrets(ctx context.Context, secrets structs.Secrets, use structs.SecretUse) (map[string]string, error) {
	var resolved map[string]structs.Secret
	if ref, ok := secrets.Ref(use); ok {
		if ps.cfg.Secrets == nil {
			return nil, fmt.Errorf("secret %s is needed, and node %q has no secret resolver", ref, ps.cfg.Node)
		}
		var err error
		if resolved, err = ps.cfg.Secrets(ctx, ref); err != nil {
			return nil, fmt.Errorf("resolve secret %s: %w", ref, err)
		}
	}
	revealed := make(map[string]string, len(secrets.Inline)+len(resolved))
	for _, set := range []map[string]structs.Secret{secrets.Inline, resolved} {
		for name, secret := range set {
			revealed[name] = secret.Reveal()
		}
	}
	for name, secret := range resolved {
		if !utf8.ValidString(name) || !utf8.ValidString(secret.Reveal()) {
			ref, _ := secrets.Ref(use)
			return revealed, fmt.Errorf("the entry %.64q of secret %s %w", name, ref, errSecretNotText)
		}
	}
	return revealed, nil
}
