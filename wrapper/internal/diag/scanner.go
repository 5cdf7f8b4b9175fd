// Package diag reads Terraform's error diagnostics out of its output.
package diag

import (
	"bytes"
	"slices"

	"github.com/mattn/go-colorable"

	"tfmend/rules"
)

const (
	// maxErrors and maxText bound a Scanner's memory, and maxTotal their product. Real errors
	// are a few hundred bytes, and one expired token can fail every resource of a large run.
	maxErrors = 10_000
	maxText   = 64 << 10
	maxTotal  = 16 << 20
)

// Scanner collects the errors in Terraform's human output: stderr alone, or merged with stdout.
// The zero value is ready to use.
type Scanner struct {
	open     *block
	errors   []rules.Diagnostic
	total    int
	overflow bool
	scratch  bytes.Buffer
}

// Line takes the next line, without its newline. It does not keep the slice.
func (s *Scanner) Line(line []byte) {
	if s.open != nil || mayOpen(line) {
		s.scan(line)
	}
}

// Errors ends any open diagnostic and returns the errors so far.
func (s *Scanner) Errors() []rules.Diagnostic {
	s.end()
	if s.overflow {
		// No rule knows this one, so a run with unread errors is never retried.
		return append(slices.Clip(s.errors), rules.Diagnostic{Summary: "more errors than tfmend reads"})
	}
	return s.errors
}

// mayOpen is the fast path: it looks past any colours at the first few bytes only.
func mayOpen(line []byte) bool {
	for len(line) > 0 && line[0] == '\x1b' {
		i := 1
		for i < len(line) && line[i] != 'm' {
			i++
		}
		line = line[min(i+1, len(line)):]
	}
	if len(line) < len(gutter) {
		return false
	}
	switch string(line[:3]) {
	case gutter, "Err", "War", "Fai":
		return true
	}
	return false
}

func (s *Scanner) scan(raw []byte) {
	red := bytes.HasPrefix(raw, []byte("\x1b[31m"))
	line := s.uncoloured(raw[:min(len(raw), 2*maxText)])
	text, boxed := cutGutter(line)

	if b := s.open; b != nil {
		switch {
		case b.boxed && boxed:
			b.add(text)
			return
		case b.boxed && (bytes.HasPrefix(line, []byte(boxEnd)) || bytes.HasPrefix(line, []byte(boxStart))):
			s.end()
			return
		case b.boxed:
			// Whatever interrupts a box is another stream's.
			return
		case isLog(line):
			return
		case bytes.HasPrefix(line, []byte(boxStart)), isProgress(line):
			s.end()
			return
		case !b.endsBefore(line):
			b.add(line)
			return
		}
		s.end()
	}
	s.open = openBlock(text, boxed, red)
}

func (s *Scanner) uncoloured(line []byte) []byte {
	if bytes.IndexByte(line, '\x1b') >= 0 {
		s.scratch.Reset()
		// Writing to a buffer cannot fail.
		_, _ = colorable.NewNonColorable(&s.scratch).Write(line)
		line = s.scratch.Bytes()
	}
	return bytes.TrimRight(line, "\r")
}

func (s *Scanner) end() {
	if b := s.open; b != nil && !b.warning {
		s.record(b.diagnostic())
	}
	s.open = nil
}

func (s *Scanner) record(d rules.Diagnostic) {
	size := len(d.Summary) + len(d.Detail) + len(d.Address)
	if len(s.errors) == maxErrors || s.total+size > maxTotal {
		s.overflow = true
		return
	}
	s.total += size
	s.errors = append(s.errors, d)
}
