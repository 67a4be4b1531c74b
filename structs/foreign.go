package structs

import (
	"cmp"
	"path"
	"strings"
	"unicode/utf8"
)

// MountPaths says where a claim is mounted on its node.
type MountPaths struct {
	// Target is the path that the plugin published the volume at.
	Target string `json:"target" level:"2"`
	// Staging is the path that it staged the volume at, if it stages.
	Staging string `json:"staging,omitempty" level:"2"`
}

// maxPathBytes is the limit on any text in a command.
const maxPathBytes = 1024

// Validate returns an [ErrInvalid] unless both paths are absolute and clean, and differ.
func (p MountPaths) Validate() error {
	err := checkMountPath("the target", p.Target)
	if p.Staging != "" {
		err = cmp.Or(err, checkMountPath("the staging path", p.Staging), require(p.Staging != p.Target, "the target is also the staging path"))
	}
	return err
}

func checkMountPath(what, p string) error {
	switch {
	case len(p) > maxPathBytes:
		return Errorf(ErrInvalid, "%s has %d bytes, and the limit is %d", what, len(p), maxPathBytes)
	case !path.IsAbs(p) || path.Clean(p) != p || p == "/" || strings.ContainsRune(p, 0) || !utf8.ValidString(p):
		return Errorf(ErrInvalid, "%s %q must be an absolute path below /, in UTF-8 and without . or .. or spare slashes", what, p)
	}
	return nil
}

// OwnerClaims names all of one owner's claims, as the agent of their node knows them. A
// command that holds it fails with [ErrStale] if the owner has any others.
type OwnerClaims struct {
	Node   NodeID     `json:"node" level:"2"`
	Agent  AgentID    `json:"agent" level:"2"`
	Claims []ClaimRef `json:"claims" level:"2"`
}

func (o *OwnerClaims) validate() error {
	return cmp.Or(checkID("the node", o.Node), checkID("the agent", o.Agent), require(len(o.Claims) > 0, "it names no claim"))
}
