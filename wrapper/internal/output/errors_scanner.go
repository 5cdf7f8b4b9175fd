package output

import (
	"bytes"
	"slices"

	"github.com/mattn/go-colorable"

	"tfmend/rules"
)

// The limits on what is kept. Real errors are a few hundred bytes long, but one expired token can
// fail every resource of a large run.
const (
	maxErrors = 10_000
	maxText   = 64 << 10 // of one summary, detail or line
	maxTotal  = 8 << 20
)

// errorScanner collects the errors in Terraform's human output: stderr alone, or merged with stdout.
// The zero value is ready to use.
type errorScanner struct {
	errorStream
	errors   []rules.Diagnostic
	total    int
	overflow bool
	scratch  bytes.Buffer
}

// errorStream is how far the output of one Terraform process has been read.
type errorStream struct {
	open   *errorBlock
	corner bool // a box has begun, and its heading is due
}

// Line takes the next line, with or without its newline. It does not keep the slice.
func (s *errorScanner) Line(line []byte) {
	if s.Wants(pastColours(line)) {
		s.scan(s.uncoloured(line[:min(len(line), maxText)]))
	}
}

// Wants is the fast path of Line, for a caller that is already past the line's
// first colours. It looks at three bytes.
func (s *errorScanner) Wants(text []byte) bool {
	if len(text) >= 3 {
		switch string(text[:3]) {
		case boxStart, gutter, "Err", "War", "Fai":
			return true
		}
	}
	return s.open != nil
}

// Failed reports whether an error has begun.
func (s *errorScanner) Failed() bool { return len(s.errors) > 0 || s.open != nil && !s.open.warning }

// Errors ends any open diagnostic and returns the errors so far.
func (s *errorScanner) Errors() []rules.Diagnostic {
	s.end()
	if s.overflow {
		return append(slices.Clip(s.errors), unread())
	}
	return s.errors
}

// unread stands for errors that were dropped. No rule knows it, so their run is not retried.
func unread() rules.Diagnostic {
	return rules.Diagnostic{Summary: "more output than tfmend reads"}
}

// pastColours skips the colours that a line starts with.
func pastColours(line []byte) []byte {
	for len(line) > 0 && line[0] == '\x1b' {
		i := 1
		for i < len(line) && line[i] != 'm' {
			i++
		}
		line = line[min(i+1, len(line)):]
	}
	return line
}

func (s *errorScanner) scan(line []byte) {
	text, boxed := cutGutter(line)
	corner := s.corner && boxed
	s.corner = hasPrefix(line, boxStart)

	b := s.open
	switch {
	case s.corner || hasPrefix(line, boxEnd):
		s.end()
	case b == nil:
		s.open = openBlock(text, boxed, corner)
	case b.cornered && boxed:
		b.add(text)
	case isHeading(text) || b.warning && !b.boxed && isBareError(text):
		s.next(openBlock(text, boxed, false))
	case b.boxed != boxed || isLog(text):
		// Another stream has cut in.
	case !boxed && (b.full() || isProgress(text)):
		s.end()
	default:
		b.add(text)
	}
}

// next opens a block at a heading that came before the end of the last block.
func (s *errorScanner) next(b *errorBlock) {
	last := s.settle()
	if !b.warning && last.mayQuoteError() {
		b.quotedBy = last
	} else if !last.repeatedBy(b) {
		s.keep(last)
	}
	s.open = b
}

// settle decides whether the open block is an error of its own or part of the one before.
func (s *errorScanner) settle() *errorBlock {
	b, outer := s.open, s.open.quotedBy
	b.quotedBy = nil
	switch {
	case outer == nil:
	case b.standsApartFrom(outer):
		s.keep(outer)
	default:
		outer.absorb(b)
		return outer
	}
	return b
}

func (s *errorScanner) end() {
	if s.open != nil {
		s.keep(s.settle())
		s.open = nil
	}
}

func (s *errorScanner) keep(b *errorBlock) {
	if !b.warning {
		s.record(b.diagnostic())
	}
}

func (s *errorScanner) record(d rules.Diagnostic) {
	size := len(d.Summary) + len(d.Detail) + len(d.Address)
	if len(s.errors) == maxErrors || s.total+size > maxTotal {
		s.overflow = true
		return
	}
	s.total += size
	s.errors = append(s.errors, d)
}

// uncoloured returns the line's text, valid until the next call.
func (s *errorScanner) uncoloured(line []byte) []byte {
	if bytes.IndexByte(line, '\x1b') >= 0 {
		s.scratch.Reset()
		// Writing to a buffer cannot fail.
		_, _ = colorable.NewNonColorable(&s.scratch).Write(line)
		line = s.scratch.Bytes()
	}
	return bytes.TrimRight(line, "\r\n")
}
