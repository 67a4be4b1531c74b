// Package section reads and writes a state as volclaim's section of a raft snapshot or a backup.
package section

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/state"
)

// A section is a header, frames of rows, and an empty frame. A frame's checksum
// covers all frames so far, so one that is lost or moved shows too.
const (
	snapshotMagic = "volclaim-snapshot"
	wordBytes     = 4
	frameBytes    = 64 << 10
)

// Write streams a state to w as one section. The state is immutable, so
// writers go on meanwhile. Equal states give equal bytes, in the format of their level.
func Write(w io.Writer, snapshot *state.Snapshot) error {
	if err := write(w, snapshot); err != nil {
		return fmt.Errorf("write snapshot: %w", err)
	}
	return nil
}

func write(w io.Writer, snapshot *state.Snapshot) error {
	version := versionFor(snapshot)
	appendRow, err := version.newAppender()
	if err != nil {
		return err
	}
	if _, err := w.Write(wire.AppendChecksum(append([]byte(snapshotMagic), byte(version)))); err != nil {
		return err
	}
	frames := frameWriter{w: w, frame: make([]byte, wordBytes, 2*frameBytes)}
	for row := range readAhead(snapshot.Rows()) {
		if err := frames.add(appendRow, row); err != nil {
			return err
		}
	}
	if err := frames.add(appendRow, nil); err != nil {
		return err
	}
	return frames.end()
}

type frameWriter struct {
	w io.Writer
	// frame starts with room for its length.
	frame []byte
	sum   uint32
}

func (f *frameWriter) add(appendRow rowAppender, row *state.Row) (err error) {
	if f.frame, err = appendRow(f.frame, row); err != nil || len(f.frame) < frameBytes {
		return err
	}
	return f.flush()
}

func (f *frameWriter) flush() error {
	putLength(f.frame)
	f.sum = wire.Checksum(f.sum, f.frame)
	_, err := f.w.Write(binary.BigEndian.AppendUint32(f.frame, f.sum))
	f.frame = f.frame[:wordBytes]
	return err
}

func (f *frameWriter) end() error {
	// Only the closing frame is empty.
	if len(f.frame) > wordBytes {
		if err := f.flush(); err != nil {
			return err
		}
	}
	return f.flush()
}

// putLength fills the first word of data with the length of the rest.
func putLength(data []byte) { binary.BigEndian.PutUint32(data, uint32(len(data)-wordBytes)) }

// Read returns the state in the section that r starts with, and reads no
// byte past its end. It fails with [wire.ErrDamaged], [wire.ErrUnknownFormat] or r's error.
func Read(r io.Reader) (*state.Snapshot, error) {
	frames := frameReader{r: r}
	var readErr error
	snapshot, err := state.Build(func(yield func(state.Row, error) bool) {
		if readErr = frames.rows(func(row state.Row) bool { return yield(row, nil) }); readErr != nil {
			yield(state.Row{}, readErr)
		}
	})
	switch {
	case readErr != nil:
		return nil, fmt.Errorf("read snapshot: %w", readErr)
	case err != nil:
		return nil, fmt.Errorf("read snapshot: %w: %w", wire.ErrDamaged, err)
	}
	return snapshot, nil
}

type frameReader struct {
	r   io.Reader
	buf bytes.Buffer
	sum uint32
}

func (f *frameReader) rows(yield func(state.Row) bool) error {
	version, err := f.header()
	if err != nil {
		return err
	}
	cutRow, err := version.newCutter()
	if err != nil {
		return err
	}
	var row state.Row // One for all, since it escapes to the heap.
	for {
		frame, err := f.next()
		if err != nil || len(frame) == 0 {
			return err
		}
		for len(frame) > 0 {
			row = state.Row{}
			if frame, err = cutRow(frame, &row); err == nil && row.Header != nil {
				err = wire.CheckLevel(row.Header.Level)
			}
			if err != nil || !yield(row) {
				return err
			}
		}
	}
}

func (f *frameReader) header() (version, error) {
	sealed, err := f.read(int64(len(snapshotMagic)) + 1 + wordBytes)
	if err != nil {
		return 0, err
	}
	if !bytes.HasPrefix(sealed, []byte(snapshotMagic)) {
		return 0, fmt.Errorf("%w: it doesn't start as a volclaim snapshot does", wire.ErrDamaged)
	}
	header, err := wire.CutChecksum(sealed)
	if err != nil {
		return 0, err
	}
	return version(header[len(snapshotMagic)]), nil
}

// next returns the rows of the next frame.
func (f *frameReader) next() ([]byte, error) {
	word, err := f.read(wordBytes)
	if err != nil {
		return nil, err
	}
	f.sum = wire.Checksum(f.sum, word)
	length := int64(binary.BigEndian.Uint32(word))
	frame, err := f.read(length + wordBytes)
	if err != nil {
		return nil, err
	}
	if f.sum = wire.Checksum(f.sum, frame[:length]); f.sum != binary.BigEndian.Uint32(frame[length:]) {
		return nil, fmt.Errorf("%w: the checksum doesn't match", wire.ErrDamaged)
	}
	return frame[:length], nil
}

// read returns n bytes, which last until the next call. The buffer grows only
// as data arrives, so a false length allocates nothing.
func (f *frameReader) read(n int64) ([]byte, error) {
	f.buf.Reset()
	_, err := io.CopyN(&f.buf, f.r, n)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("%w: it is cut off", wire.ErrDamaged)
	}
	return f.buf.Bytes(), err
}
