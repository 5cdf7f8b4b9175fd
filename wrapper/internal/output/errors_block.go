package output

import (
	"bytes"
	"strings"
)

// errorBlock is a diagnostic being read. Terraform lays one out as a summary, the address, the place in
// the configuration with its source, and the detail; any but the first may be missing. A summary's
// later lines look like detail and are kept as such.
type errorBlock struct {
	boxed    bool // its lines are behind a gutter
	cornered bool // and it began with a corner, so only the other corner ends it
	warning  bool // followed only so that nothing in its text is taken for an error

	summary, address string
	detail           []byte
	located          bool // the place in the configuration has been seen
	inSource         bool
	inParagraph      bool // the last line was detail, and not blank
	spaced           bool // it has a blank line, so nothing has dropped them, as Terragrunt does

	// quotedBy is the block before, while this one may yet prove to be a part of its text.
	quotedBy *errorBlock
}

// openBlock starts a block if the line is a heading, and otherwise returns nil.
func openBlock(text []byte, boxed, cornered bool) *errorBlock {
	if !isHeading(text) && (boxed || !isBareError(text)) {
		return nil
	}
	return &errorBlock{
		boxed:    boxed,
		cornered: cornered,
		warning:  hasPrefix(text, warningHeading),
		summary:  strings.TrimSpace(strings.TrimPrefix(string(text), errorHeading)),
	}
}

func (b *errorBlock) add(line []byte) {
	blank := len(bytes.TrimSpace(line)) == 0
	b.inSource = b.inSource && !blank
	b.inParagraph = false
	b.spaced = b.spaced || blank
	switch {
	case b.inSource && isSource(line):
	case !b.located && isLocation(line):
		b.located, b.inSource = true, true
	case !b.located && b.address == "" && isAddress(line):
		b.address = string(bytes.TrimSuffix(bytes.TrimSpace(line)[len("with "):], []byte(",")))
	default:
		b.inSource, b.inParagraph = false, !blank
		b.write(line)
	}
}

func (b *errorBlock) write(line []byte) {
	if !b.full() {
		b.detail = append(b.detail, line[:min(len(line), maxText-len(b.detail))]...)
		b.detail = append(b.detail, '\n')
	}
}

func (b *errorBlock) full() bool { return len(b.detail) >= maxText }

// mayQuoteError reports whether an "Error: " line here could be this block's own text. Without a
// box nothing marks the end of a diagnostic but the blank line before the next.
func (b *errorBlock) mayQuoteError() bool {
	return b.inParagraph && b.spaced || !b.warning && relaysText([]byte(b.summary)) ||
		announcesCause(b.detail[max(0, len(b.detail)-64):])
}

// standsApartFrom reports whether the block has shown itself to be no quotation: a diagnostic has
// only one place in the configuration, and an error about the state must never be hidden.
func (b *errorBlock) standsApartFrom(outer *errorBlock) bool {
	placed := b.located || b.address != ""
	return placed && (outer.located || outer.address != "" || outer.warning) || isBareError([]byte(b.summary))
}

func (b *errorBlock) absorb(quoted *errorBlock) {
	b.write([]byte(errorHeading + quoted.summary))
	if len(quoted.detail) > 0 {
		b.write(bytes.TrimSuffix(quoted.detail, []byte("\n")))
	}
	if b.address == "" {
		b.address = quoted.address
	}
	b.located = b.located || quoted.located
	b.inParagraph = quoted.inParagraph
}

// repeatedBy reports whether the block is only the next one's heading, which Coder logs twice.
func (b *errorBlock) repeatedBy(next *errorBlock) bool {
	return len(b.detail) == 0 && !b.located && b.summary == next.summary
}
