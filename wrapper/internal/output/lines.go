package output

import "bytes"

// maxScanned is how much of one line is looked at. The rest is only passed on.
const maxScanned = 1 << 20

// lines splits a stream as it is written, in bounded memory.
type lines struct {
	// each gets every line with its newline, or the first maxScanned bytes of a
	// longer one. The slice is valid only during the call.
	each func(line []byte)
	// rest, if set, gets the remainder of a longer line, in pieces.
	rest func(piece []byte)

	partial  []byte
	overlong bool
}

func (l *lines) Write(data []byte) (int, error) {
	n := len(data)
	for len(data) > 0 {
		end := bytes.IndexByte(data, '\n') + 1
		whole := end > 0
		if !whole {
			end = len(data)
		}
		piece := data[:end]
		data = data[end:]
		switch {
		case l.overlong:
			l.overlong = !whole
			if l.rest != nil {
				l.rest(piece)
			}
		case whole && len(l.partial) == 0:
			l.each(piece)
		default:
			l.partial = append(l.partial, piece...)
			if whole || len(l.partial) >= maxScanned {
				l.overlong = !whole
				l.flush()
			}
		}
	}
	return n, nil
}

// flush ends a last line that has no newline.
func (l *lines) flush() {
	if len(l.partial) > 0 {
		l.each(l.partial)
		l.partial = l.partial[:0]
	}
}
