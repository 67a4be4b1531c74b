package section

import (
	"encoding/binary"
	"fmt"

	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/raftfsm/internal/compact"
	"github.com/volclaim/volclaim/state"
)

// version says how a section's frames hold rows. 'S' is taken: it marks a sealed stream.
type version byte

const (
	// msgpackRows has each row whole, after its length.
	msgpackRows version = 1
	// compactRows has the records of package compact.
	compactRows version = 2
)

// versionFor goes by the state alone, so no caller can send an older build what it can't read.
func versionFor(snapshot *state.Snapshot) version {
	// A state before its first entry claims the newest level, but may belong to an older log.
	if snapshot.Index() == 0 || snapshot.Level() < level.CompactSnapshots {
		return msgpackRows
	}
	return compactRows
}

// A rowAppender and a rowCutter each serve one section, since a row may refer to earlier ones.
type (
	// A rowAppender may hold rows back, until it is given nil after the last.
	rowAppender func(frame []byte, row *state.Row) ([]byte, error)
	rowCutter   func(frame []byte, row *state.Row) (rest []byte, err error)
)

func (v version) newAppender() (rowAppender, error) {
	if v == msgpackRows {
		return appendMsgpack, nil
	}
	encoder, err := compact.NewEncoder[state.Row]()
	return func(frame []byte, row *state.Row) ([]byte, error) {
		if row == nil {
			return encoder.Flush(frame), nil
		}
		return encoder.Append(frame, row), nil
	}, err
}

func (v version) newCutter() (rowCutter, error) {
	switch v {
	case msgpackRows:
		// The file repeats what the running state shared, such as a class for each of its volumes.
		sharer, err := compact.NewSharer[state.Row]()
		return func(frame []byte, row *state.Row) ([]byte, error) {
			rest, err := cutMsgpack(frame, row)
			if err != nil {
				return nil, err
			}
			return rest, sharer.Share(row)
		}, err
	case compactRows:
		decoder, err := compact.NewDecoder[state.Row]()
		return decoder.Cut, err
	}
	return nil, fmt.Errorf("%w: it has version %d, and this release reads versions up to %d", wire.ErrUnknownFormat, v, compactRows)
}

func appendMsgpack(frame []byte, row *state.Row) ([]byte, error) {
	if row == nil {
		return frame, nil
	}
	start := len(frame)
	frame, err := wire.Append(binary.BigEndian.AppendUint32(frame, 0), row)
	if err == nil {
		putLength(frame[start:])
	}
	return frame, err
}

func cutMsgpack(frame []byte, row *state.Row) (rest []byte, err error) {
	if len(frame) < wordBytes || uint64(binary.BigEndian.Uint32(frame)) > uint64(len(frame)-wordBytes) {
		return nil, fmt.Errorf("%w: a row reaches past the end of its frame", wire.ErrDamaged)
	}
	end := wordBytes + int(binary.BigEndian.Uint32(frame))
	if err := wire.UnmarshalStrict(frame[wordBytes:end], row); err != nil {
		// The checksum was right, so some release meant to write this.
		return nil, fmt.Errorf("%w: %w", wire.ErrUnknownFormat, err)
	}
	return frame[end:], nil
}
