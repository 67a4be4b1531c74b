package csimanager

import (
	"fmt"

	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/csimanager/internal/csiconn"
	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/structs"
)

// GateCall is a controller call on its way to a [Gate]. It is opaque: a transport
// sends the bytes of MarshalBinary, which gob and msgpack do by themselves and JSON
// doesn't. The bytes hold inline secrets and mount flags, so encrypt the connection
// and never log them.
type GateCall struct{ call control.Call }

// MarshalBinary encodes the call. Other releases of this package can decode it.
func (c GateCall) MarshalBinary() ([]byte, error) { return wire.Marshal(&c.call) }

// UnmarshalBinary takes what MarshalBinary returned. Other data gives
// [structs.ErrInvalid], and changes nothing. A newer release's call with a field that
// this one lacks is no error here, and the gate refuses it.
func (c *GateCall) UnmarshalBinary(data []byte) error {
	err := unmarshalGated(data, &c.call, "call")
	if err == nil && wire.UnmarshalStrict(data, new(control.Call)) != nil {
		// No gate knows this op, so the call stays refused if it is encoded and passed on.
		c.call.Op += " with newer fields"
	}
	return err
}

// String names the operation and the plugin, for a log. It shows no secret.
func (c GateCall) String() string { return fmt.Sprintf("%q for plugin %q", c.call.Op, c.call.Plugin) }

// GateReply is the answer to a [GateCall], and is carried in the same way. It holds
// the gate's refusals and the plugin's errors too. The zero value means that the
// result is unknown.
type GateReply struct{ reply control.Reply }

// MarshalBinary encodes the reply. Other releases of this package can decode it.
func (r GateReply) MarshalBinary() ([]byte, error) { return wire.Marshal(&r.reply) }

// UnmarshalBinary takes what MarshalBinary returned. Other data gives
// [structs.ErrInvalid], and changes nothing.
func (r *GateReply) UnmarshalBinary(data []byte) error {
	if err := unmarshalGated(data, &r.reply, "reply"); err != nil {
		return err
	}
	// The message goes into a command, which must not be refused for it.
	r.reply.Message = csiconn.Shorten(r.reply.Message)
	return nil
}

// String says how the call ended, for a log. It shows no secret.
func (r GateReply) String() string { return fmt.Sprintf("%q: %q", r.reply.Outcome, r.reply.Message) }

func unmarshalGated[T any](data []byte, into *T, what string) error {
	var decoded T
	// The decoder's error may quote the data.
	if wire.CheckItems(data) != nil || wire.Unmarshal(data, &decoded) != nil {
		return structs.Errorf(structs.ErrInvalid, "the %d bytes are not a gate %s", len(data), what)
	}
	*into = decoded
	return nil
}
