package output

import (
	"strings"

	"tfmend/rules"
)

// errorScanner collects the errors in Terraform's human output: stderr alone, or merged with stdout.
// The zero value is ready to use.
type errorScanner struct {
	errorStream
	found errorList
}

// errorStream is how far the output of one Terraform process has been read.
type errorStream struct {
	open   *errorBlock
	corner bool // a box has begun, and its heading is due
}

func (s errorStream) idle() bool { return s.open == nil && !s.corner }

// Line takes the next line, with or without its newline. It does not keep the slice.
func (s *errorScanner) Line(line []byte) {
	if s.Wants(pastColours(line)) {
		s.scan(plainText(line[:min(len(line), maxText)]))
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
func (s *errorScanner) Failed() bool {
	return len(s.found.kept) > 0 || s.open != nil && !s.open.warning
}

// Errors ends any open diagnostic and returns the errors so far.
func (s *errorScanner) Errors() []rules.Diagnostic {
	s.end()
	return s.found.all()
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
		s.found.add(rules.Diagnostic{Summary: b.summary, Detail: strings.Trim(string(b.detail), "\n"), Address: b.address})
	}
}
