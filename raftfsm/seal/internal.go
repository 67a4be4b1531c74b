package seal

import "github.com/volclaim/volclaim/internal/private"

// Internal returns what only package raftfsm uses of the keyring. A host can't call it.
func (k *Keyring) Internal(private.Access) internalKeyring { return internalKeyring{k} }

type internalKeyring struct{ keys *Keyring }

func (i internalKeyring) Require(id KeyID) error { return i.keys.require(id) }
