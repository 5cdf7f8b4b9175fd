package tfstate

import (
	"bytes"
	"errors"
	"io"
)

const (
	// scanChunk fits in a processor's cache, and holds the head of any state.
	scanChunk = 256 << 10
	// scanOverlap is longer than any identity. One that is cut off all the
	// same counts as suspect.
	scanOverlap = 4 << 10

	jsonSpace = " \t\r\n"
)

// Scan reports whether a state may hold a null identity, in constant
// memory and without parsing it. It never misses one; an attribute that is
// itself named "identity" can raise a false alarm, which parsing then settles.
// It fails for a file that is plainly not a state, and with [io.EOF] for an
// empty one.
func Scan(r io.Reader) (suspect bool, err error) {
	buf := make([]byte, scanOverlap+scanChunk)
	kept, last := 0, byte(0)
	for {
		n, err := io.ReadFull(r, buf[kept:])
		end := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !end {
			return false, err
		}
		window := buf[:kept+n]
		if text := bytes.TrimSpace(window); len(text) > 0 {
			if last == 0 {
				if err := checkStateHead(window); err != nil {
					return false, err
				}
			}
			last = text[len(text)-1]
		}
		if end {
			switch last {
			case 0:
				return false, io.EOF
			case '}':
				return hasNullIdentity(window, len(window)), nil
			default:
				return false, errNotJSON
			}
		}
		if hasNullIdentity(window, len(window)-scanOverlap) {
			return true, nil
		}
		kept = copy(buf, window[len(window)-scanOverlap:])
	}
}

// hasNullIdentity looks at each "identity" key that starts before limit.
func hasNullIdentity(window []byte, limit int) bool {
	// The search is for the key's end: bytes.Index is fastest when the first
	// byte is rare, and a quote is the commonest byte in JSON.
	const key, tail = `"identity"`, `y"`
	for at := 0; ; {
		i := bytes.Index(window[at:], []byte(tail))
		if i < 0 {
			return false
		}
		at += i + len(tail)
		if at-len(key) >= limit {
			return false
		}
		if bytes.HasSuffix(window[:at], []byte(key)) && startsNull(window[at:]) {
			return true
		}
	}
}

// startsNull reports whether text, which follows a key, is an object of nulls,
// or ends before that can be told.
func startsNull(text []byte) bool {
	for _, token := range []string{":", "{", `"`} {
		if text = bytes.TrimLeft(text, jsonSpace); len(text) == 0 {
			return true
		}
		var found bool
		if text, found = bytes.CutPrefix(text, []byte(token)); !found {
			return false
		}
	}
	// An identity's field names hold no colon, comma or brace.
	members, _, whole := bytes.Cut(text[:min(len(text), scanOverlap)], []byte("}"))
	for member := range bytes.SplitSeq(members, []byte(",")) {
		_, value, _ := bytes.Cut(member, []byte(":"))
		value = bytes.Trim(value, jsonSpace)
		if string(value) != "null" && (whole || !bytes.HasPrefix([]byte("null"), value)) {
			return false
		}
	}
	return true
}
