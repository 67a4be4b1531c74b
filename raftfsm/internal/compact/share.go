package compact

import "errors"

// Sharer gives rows from another source the sharing that a [Decoder] gives, by encoding and
// decoding each.
type Sharer[Row any] struct {
	encoder *Encoder[Row]
	decoder *Decoder[Row]
	records []byte
}

// NewSharer fails if Row holds a type that the format lacks.
func NewSharer[Row any]() (*Sharer[Row], error) {
	encoder, encoderErr := NewEncoder[Row]()
	decoder, decoderErr := NewDecoder[Row]()
	encoder.transient = true
	return &Sharer[Row]{encoder: encoder, decoder: decoder}, errors.Join(encoderErr, decoderErr)
}

// Share replaces a row by an equal one, which shares each equal string, list, map and nested
// pointer with the rows before it.
func (s *Sharer[Row]) Share(row *Row) error {
	s.records = s.encoder.Flush(s.encoder.Append(s.records[:0], row))
	var zero Row
	*row = zero
	_, err := s.decoder.Cut(s.records, row)
	return err
}
