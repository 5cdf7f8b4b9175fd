package planfile

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// message is a protobuf message as a list of its fields. A field that is not
// edited is written back byte for byte, whether or not tfmend knows it.
type message []field

type field struct {
	number protowire.Number
	// raw is the whole field with its tag. content is the part that a string or
	// an inner message consists of, and integer the value of a number.
	raw, content []byte
	integer      uint64
}

func parseMessage(data []byte) (message, error) {
	var m message
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return nil, fmt.Errorf("its plan is damaged: %w", protowire.ParseError(size))
		}
		f := field{number: number, raw: data[:size:size]}
		_, _, tag := protowire.ConsumeTag(data)
		switch kind {
		case protowire.BytesType:
			f.content, _ = protowire.ConsumeBytes(f.raw[tag:])
		case protowire.VarintType:
			f.integer, _ = protowire.ConsumeVarint(f.raw[tag:])
		}
		m, data = append(m, f), data[size:]
	}
	return m, nil
}

// last returns a field that is not repeated, or the zero field if it is absent.
func (m message) last(number protowire.Number) field {
	for _, f := range slices.Backward(m) {
		if f.number == number {
			return f
		}
	}
	return field{}
}

func (m message) text(number protowire.Number) string { return string(m.last(number).content) }

// all returns the contents of a repeated field.
func (m message) all(number protowire.Number) (contents [][]byte) {
	for _, f := range m {
		if f.number == number {
			contents = append(contents, f.content)
		}
	}
	return contents
}

// pairs reads a repeated field whose messages have a key in field 1 and a value in field 2.
func (m message) pairs(number protowire.Number) map[string][]byte {
	pairs := map[string][]byte{}
	for _, raw := range m.all(number) {
		if pair, err := parseMessage(raw); err == nil {
			pairs[pair.text(1)] = pair.last(2).content
		}
	}
	return pairs
}

func (m message) without(numbers ...protowire.Number) message {
	return slices.DeleteFunc(slices.Clone(m), func(f field) bool { return slices.Contains(numbers, f.number) })
}

// with returns the message with a field for each of the contents, in place of those it had.
func (m message) with(number protowire.Number, contents ...[]byte) message {
	m = m.without(number)
	for _, content := range contents {
		raw := protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
		m = append(m, field{number: number, raw: raw, content: raw[len(raw)-len(content):]})
	}
	return m
}

func (m message) withInteger(number protowire.Number, value uint64) message {
	raw := protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), value)
	return append(m.without(number), field{number: number, raw: raw, integer: value})
}

func (m message) bytes() (data []byte) {
	for _, f := range m {
		data = append(data, f.raw...)
	}
	return data
}

// checkKnown fails if the message has a field that is not listed.
func (m message) checkKnown(what string, known ...protowire.Number) error {
	for _, f := range m {
		if !slices.Contains(known, f.number) {
			return fmt.Errorf("%s has a field, number %d, that tfmend does not know how to carry over", what, f.number)
		}
	}
	return nil
}
