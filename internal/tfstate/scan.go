package tfstate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// scanChunk fits in a processor's cache, and holds the head of any state.
	scanChunk = 256 << 10
	// scanOverlap is longer than any identity of nulls.
	scanOverlap = 4 << 10
)

// ErrEncrypted is returned for state that OpenTofu has encrypted.
var ErrEncrypted = errors.New("the state is encrypted")

var errNotJSON = errors.New("it is not valid JSON, so it may be cut short or damaged")

// checkStateHead rejects what can be told from the first bytes of a file.
func checkStateHead(head string) error {
	for _, mark := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"} {
		if strings.HasPrefix(head, mark) {
			return errors.New("it starts with a byte-order mark, which Terraform rejects too; save it as plain UTF-8")
		}
	}
	if head = strings.TrimSpace(head); !strings.HasPrefix(head, "{") {
		return errNotJSON
	}
	head = head[:min(len(head), scanChunk)]
	if gjson.Get(head, "encrypted_data").Exists() || gjson.Get(head, "encryption_version").Exists() {
		return ErrEncrypted
	}
	if v := gjson.Get(head, "version"); v.Type == gjson.Number && v.Raw != "4" {
		return fmt.Errorf("it has format version %d, and tfmend knows only version 4", v.Int())
	}
	return nil
}

// Scan reports whether a state may hold a null identity, in constant memory and without parsing it. It never
// misses one; an attribute that is itself named "identity" can raise a false alarm, which parsing then settles.
// It fails for a file that is empty, cut short, or plainly not a state.
func Scan(r io.Reader) (suspect bool, err error) {
	buf := make([]byte, scanOverlap+scanChunk)
	for kept := 0; ; kept = copy(buf, buf[scanChunk:]) {
		n, err := io.ReadFull(r, buf[kept:])
		window, end := buf[:kept+n], errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !end {
			return false, err
		}
		if kept == 0 {
			if err := checkStateHead(string(window)); err != nil {
				return false, err
			}
		}
		switch {
		case end && !bytes.HasSuffix(bytes.TrimSpace(window), []byte("}")):
			return false, errNotJSON
		case hasNullIdentity(window):
			return true, nil
		case end:
			return false, nil
		}
	}
}

// hasNullIdentity looks at each identity that ends in the window. One that does not is whole in the next.
func hasNullIdentity(window []byte) bool {
	// The search is for the key's end: bytes.Index is fastest when the first
	// byte is rare, and a quote is the commonest byte in JSON.
	for len(window) > 0 {
		var before []byte
		before, window, _ = bytes.Cut(window, []byte(`y"`))
		if !bytes.HasSuffix(before, []byte(`"identit`)) {
			continue
		}
		if window = bytes.TrimLeft(window, ": \t\r\n"); !bytes.HasPrefix(window, []byte("{")) {
			continue // an attribute of that name, as in many of Azure's types
		}
		// An identity's field names hold no brace or colon.
		value, _, whole := bytes.Cut(window, []byte("}"))
		if !whole || bytes.Count(value, []byte("null")) < bytes.Count(value, []byte(":")) {
			continue // most identities need not be copied and parsed
		}
		if _, all := NullFields(gjson.Parse(string(value) + "}")); all {
			return true
		}
	}
	return false
}
