package wire

import (
	"fmt"
	"reflect"
	"sync"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

// A handle caches what it learns about types, so all calls share these.
var (
	lenient = newCodec(false)
	strict  = newCodec(true)
)

// Marshal encodes v.
func Marshal(v any) ([]byte, error) { return Append(nil, v) }

// Append appends the encoding of v to buf.
func Append(buf []byte, v any) ([]byte, error) {
	if v == nil {
		return append(buf, nilByte), nil
	}
	w := writer{out: buf}
	if w.value(planOf(reflect.TypeOf(v)), reflect.ValueOf(v)); w.err != nil {
		return nil, w.err
	}
	return w.out, nil
}

// Unmarshal decodes the one value in data into v, which points to a zero value.
// It skips fields that v lacks, so that a newer peer can add some to a reply.
func Unmarshal(data []byte, v any) error { return lenient.unmarshal(data, v) }

// UnmarshalStrict is like [Unmarshal], but fails on a field that v lacks. It is
// for stored data, where to skip a field is to lose it.
func UnmarshalStrict(data []byte, v any) error { return strict.unmarshal(data, v) }

type pooledCodec struct{ encoders, decoders sync.Pool }

type encoder struct {
	*codec.Encoder
	out []byte
}

func newCodec(refuseUnknownFields bool) *pooledCodec {
	h := &codec.MsgpackHandle{WriteExt: true, PositiveIntUnsigned: true}
	h.TypeInfos = codec.NewTypeInfos([]string{"json"})
	h.Canonical = true
	h.ErrorIfNoField = refuseUnknownFields
	h.MaxDepth = 2 * maxDepth
	c := &pooledCodec{}
	c.encoders.New = func() any {
		e := &encoder{}
		e.Encoder = codec.NewEncoderBytes(&e.out, h)
		return e
	}
	c.decoders.New = func() any { return codec.NewDecoderBytes(nil, h) }
	return c
}

func (c *pooledCodec) appendByLibrary(buf []byte, v any) ([]byte, error) {
	e := c.encoders.Get().(*encoder)
	e.ResetBytes(&e.out)
	if err := e.Encode(v); err != nil {
		return nil, fmt.Errorf("encode %T: %w", v, err)
	}
	buf = append(buf, e.out...)
	c.encoders.Put(e)
	return buf, nil
}

func (c *pooledCodec) unmarshal(data []byte, v any) error {
	if _, err := scan(data); err != nil {
		return fmt.Errorf("decode %T: %w", v, err)
	}
	return c.decode(data, v)
}

// decode trusts the lengths in data.
func (c *pooledCodec) decode(data []byte, v any) error {
	if decodeByPlan(data, v) {
		return nil
	}
	return c.decodeByLibrary(data, v)
}

func (c *pooledCodec) decodeByLibrary(data []byte, v any) error {
	d := c.decoders.Get().(*codec.Decoder)
	d.ResetBytes(data)
	if err := d.Decode(v); err != nil {
		// The cause can quote a field's name from the input.
		return fmt.Errorf("decode %T: %.200q", v, err.Error())
	}
	c.decoders.Put(d)
	return nil
}
