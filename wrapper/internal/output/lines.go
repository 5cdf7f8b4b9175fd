package output

import (
	"bytes"

	"github.com/mattn/go-colorable"
)

// maxScanned is how much of one line is looked at. The rest is only passed on.
const maxScanned = 1 << 20

// lines splits a stream as it is written, in bounded memory.
type lines struct {
	// each gets every line with its newline, or the first maxScanned bytes of a
	// longer one. The slice is valid only during the call.
	each func(line []byte)
	// rest, if set, gets the remainder of a longer line, in pieces.
	rest func(piece []byte)
	// urgent, if set, can have the start of a line handed over at once, like that of a longer one.
	urgent func(start []byte) bool

	partial  []byte
	overlong bool
}

func (l *lines) Write(data []byte) (int, error) {
	n := len(data)
	end := bytes.IndexByte(data, '\n') + 1
	if end > 0 {
		l.gather(data[:end])
		l.flush()
		l.overlong = false
	}
	// The lines that lie whole in data are nearly all, and are not copied.
	for each := l.each; end > 0; {
		data = data[end:]
		if end = bytes.IndexByte(data, '\n') + 1; end > 0 {
			each(data[:end])
		}
	}
	l.gather(data)
	return n, nil
}

// gather takes a piece of a line that may span writes.
func (l *lines) gather(piece []byte) {
	switch {
	case !l.overlong:
		l.partial = append(l.partial, piece...)
		if l.overlong = len(l.partial) >= maxScanned || l.urgent != nil && l.urgent(l.partial); l.overlong {
			l.flush()
		}
	case l.rest != nil && len(piece) > 0:
		l.rest(piece)
	}
}

// flush hands over what was gathered, such as a last line that has no newline.
func (l *lines) flush() {
	if len(l.partial) > 0 {
		l.each(l.partial)
		l.partial = l.partial[:0]
	}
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

// plainText returns a line without its escape sequences and its line end.
func plainText(line []byte) []byte {
	if bytes.IndexByte(line, '\x1b') >= 0 {
		var text bytes.Buffer
		_, _ = colorable.NewNonColorable(&text).Write(line) // a Buffer cannot fail
		line = text.Bytes()
	}
	return bytes.TrimRight(line, "\r\n")
}

// Uncoloured returns text without its escape sequences and its last line end.
func Uncoloured(text []byte) string { return string(plainText(text)) }
