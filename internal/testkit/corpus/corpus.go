// Package corpus records what a release made of a log, so that every later build can
// be held to it. A corpus keeps entries, results and states as the bytes that the
// release wrote, and so stays as it is when the product's types change. The tests of
// package raftfsm replay it.
package corpus

import (
	"bytes"
	"compress/gzip"
	"encoding/gob"
	"errors"
	"fmt"
	"os"

	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/structs"
)

// Extension ends the name of a corpus file.
const Extension = ".gob.gz"

// Corpus is the record of one release.
type Corpus struct {
	// Commands lists all that the release had.
	Commands  []wire.CommandName
	Histories []*History
}

// History is a log, with all that came of it.
type History struct {
	Name string
	// Start and Final are snapshots. Without a Start, the history begins with a new store.
	Start, Final []byte
	Steps        []Step
}

// Step is an entry and its encoded result.
type Step struct {
	Index        structs.Index
	Term         structs.Term
	Data, Result []byte
}

// Decode returns the step in this build's types.
func (s *Step) Decode() (proposal structs.Proposal, result structs.Result, err error) {
	if proposal, err = wire.DecodeProposal(s.Data); err == nil {
		err = wire.UnmarshalStrict(s.Result, &result)
	}
	return proposal, result, err
}

// Write makes a new file. A release's record never changes, so it replaces none.
func (c *Corpus) Write(path string) error {
	var packed bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // The level is valid.
	if err := errors.Join(gob.NewEncoder(zip).Encode(c), zip.Close()); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = packed.WriteTo(file)
	return errors.Join(err, file.Close())
}

// Read returns what [Corpus.Write] wrote.
func Read(path string) (*Corpus, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var c Corpus
	zip, err := gzip.NewReader(file)
	if err == nil {
		err = gob.NewDecoder(zip).Decode(&c)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &c, nil
}
