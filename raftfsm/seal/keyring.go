package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/structs"
)

// KeyBytes is the length of a key.
const KeyBytes = 32

// ErrKeyMissing marks sound data that is sealed with a key that wasn't given.
var ErrKeyMissing = errors.New("wrong or missing key")

// KeyID names a key by 16 hexadecimal digits. It is derived from the key, and isn't secret.
type KeyID string

type key struct {
	id     KeyID
	secret structs.Secret
}

// Keyring is a list of keys. The first seals, and all of them open. It never changes, and
// is safe for concurrent use. A nil keyring has no keys, and leaves data unsealed.
type Keyring struct{ keys []key }

// NewKeyring takes one or more keys of [KeyBytes] random bytes each, and keeps copies.
func NewKeyring(keys ...[]byte) (*Keyring, error) {
	if len(keys) == 0 {
		return nil, structs.Errorf(structs.ErrInvalid, "a keyring needs a key")
	}
	k := &Keyring{}
	for i, secret := range keys {
		if len(secret) != KeyBytes {
			return nil, structs.Errorf(structs.ErrInvalid, "key %d has %d bytes, and must have %d", i+1, len(secret), KeyBytes)
		}
		if !slices.ContainsFunc(secret, func(b byte) bool { return b != 0 }) {
			return nil, structs.Errorf(structs.ErrInvalid, "key %d is all zeros, and must be random", i+1)
		}
		id := derive(secret, "volclaim key ID")[:idBytes]
		k.keys = append(k.keys, key{KeyID(hex.EncodeToString(id)), structs.NewSecret(string(secret))})
	}
	return k, nil
}

func (k *Keyring) list() []key {
	if k == nil {
		return nil
	}
	return k.keys
}

// With returns a keyring that has the keys of k, and then any others of older.
func (k *Keyring) With(older *Keyring) *Keyring {
	both := &Keyring{slices.Clone(k.list())}
	for _, key := range older.list() {
		if !slices.Contains(both.keys, key) {
			both.keys = append(both.keys, key)
		}
	}
	return both
}

// IDs returns the IDs of the keys, in order.
func (k *Keyring) IDs() (ids []KeyID) {
	for _, key := range k.list() {
		ids = append(ids, key.id)
	}
	return ids
}

// Current returns the ID of the key that seals, or "" if there is none.
func (k *Keyring) Current() KeyID {
	if len(k.list()) == 0 {
		return ""
	}
	return k.keys[0].id
}

// require fails with [ErrKeyMissing] unless the keyring opens data that is sealed with a
// key. The empty ID stands for unsealed data.
func (k *Keyring) require(id KeyID) error {
	switch ids := k.IDs(); {
	case id == "" || slices.Contains(ids, id):
		return nil
	case len(ids) == 0:
		return fmt.Errorf("%w: it is sealed with key %s, and no key is given", ErrKeyMissing, id)
	default:
		return fmt.Errorf("%w: it is sealed with key %s, which is not among the given keys %s", ErrKeyMissing, id, ids)
	}
}

// A header is the version, the key's ID and the salt.
const (
	version     = 1
	idBytes     = 8
	saltBytes   = 16
	headerBytes = 1 + idBytes + saltBytes
	// cipherBytes is what the cipher adds to a message: a nonce and a tag.
	cipherBytes   = 12 + 16
	checksumBytes = 4
)

type header []byte

func (k *Keyring) newHeader() header {
	h, _ := hex.AppendDecode([]byte{version}, []byte(k.Current())) // An ID is hexadecimal.
	salt := make([]byte, saltBytes)
	_, _ = rand.Read(salt) // It never fails.
	return append(h, salt...)
}

// cutHeader takes data whose checksum was right.
func cutHeader(data []byte) (h header, rest []byte, err error) {
	switch {
	case len(data) > 0 && data[0] != version:
		return nil, nil, fmt.Errorf("%w: its seal has version %d, and this release reads version %d", wire.ErrUnknownFormat, data[0], version)
	case len(data) < headerBytes:
		return nil, nil, errCutOff
	}
	return data[:headerBytes], data[headerBytes:], nil
}

func (h header) keyID() KeyID { return KeyID(hex.EncodeToString(h[1 : 1+idBytes])) }

var (
	errCutOff = fmt.Errorf("%w: it is cut off", wire.ErrDamaged)
	errForged = fmt.Errorf("%w: it was changed or moved after it was sealed", wire.ErrDamaged)
)

// purpose keeps the keys of records and of streams apart.
type purpose string

// cipherFor returns the cipher of one record or stream. The whole header goes into its
// key, so it needn't be authenticated again.
func (k *Keyring) cipherFor(p purpose, h header) (cipher.AEAD, error) {
	id := h.keyID()
	at := slices.IndexFunc(k.list(), func(key key) bool { return key.id == id })
	if at < 0 {
		return nil, k.require(id)
	}
	block, err := aes.NewCipher(derive([]byte(k.keys[at].secret.Reveal()), string(p)+string(h)))
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// derive skips HKDF's extraction, since a key is uniformly random already.
func derive(secret []byte, info string) []byte {
	derived, _ := hkdf.Expand(sha256.New, secret, info, KeyBytes) // It fails only for other lengths.
	return derived
}
