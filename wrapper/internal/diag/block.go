package diag

import (
	"bytes"
	"strings"

	"tfmend/rules"
)

// block is a diagnostic being read. Terraform lays one out as a summary, the address, the place in
// the configuration with its source, and the detail; any but the first may be missing.
type block struct {
	boxed, warning bool

	summary, address string
	detail           []byte
	lastBlank        bool
	located          bool // the place in the configuration has been seen
	inSource         bool
}

// openBlock starts a block if the line is a heading, and otherwise returns nil.
func openBlock(text []byte, boxed, red bool) *block {
	text = text[:min(len(text), maxText)]
	if summary, ok := bytes.CutPrefix(text, []byte("Error: ")); ok {
		return &block{boxed: boxed, summary: string(summary)}
	}
	if bytes.HasPrefix(text, []byte("Warning: ")) {
		// Followed to its end, so that nothing in its text is taken for an error.
		return &block{boxed: boxed, warning: true}
	}
	if !boxed && (red || isBareError(text)) && (bytes.HasPrefix(text, []byte("Error ")) || bytes.HasPrefix(text, []byte("Failed "))) {
		return &block{summary: string(text)}
	}
	return nil
}

// endsBefore reports whether a line without a gutter starts another diagnostic. Terraform leaves a
// blank line before each, but so does the text of some errors.
func (b *block) endsBefore(line []byte) bool {
	if !bytes.HasPrefix(line, []byte("Error: ")) && !bytes.HasPrefix(line, []byte("Warning: ")) {
		return b.warning && isBareError(line)
	}
	return b.lastBlank && !b.quotesError()
}

// quotesError reports whether an "Error: " line is due as part of this error's own text.
func (b *block) quotesError() bool {
	// The AWS SDK gives the cause in a paragraph of its own after this sentence.
	return bytes.HasSuffix(bytes.TrimSpace(b.detail), []byte("providing credentials."))
}

func (b *block) add(line []byte) {
	b.lastBlank = len(bytes.TrimSpace(line)) == 0
	if b.warning {
		return
	}
	b.inSource = b.inSource && !b.lastBlank
	switch {
	case b.inSource && isSource(line):
	case !b.located && isLocation(line):
		b.located, b.inSource = true, true
	case !b.located && b.address == "" && isAddress(line):
		b.address = string(bytes.TrimSuffix(line[len("  with "):], []byte(",")))
	case len(b.detail) < maxText:
		b.detail = append(b.detail, line[:min(len(line), maxText-len(b.detail))]...)
		b.detail = append(b.detail, '\n')
	}
}

var isAddress = matcher(`^  with ([\w-]+\.[\pL_]|provider\[).*,$`)

func (b *block) diagnostic() rules.Diagnostic {
	return rules.Diagnostic{
		Summary: strings.TrimSpace(b.summary),
		Detail:  strings.Trim(string(b.detail), "\n"),
		Address: b.address,
	}
}
