package state

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"tfmend/internal/tfstate"
)

// filmedFile keeps its content after every byte written: all that a kill could leave.
type filmedFile struct {
	content []byte
	frames  [][]byte
}

func (f *filmedFile) WriteAt(data []byte, offset int64) (int, error) {
	for i, b := range data {
		if at := int(offset) + i; at < len(f.content) {
			f.content[at] = b
		} else {
			f.content = append(f.content, b)
		}
		f.frames = append(f.frames, slices.Clone(f.content))
	}
	return len(data), nil
}

func (f *filmedFile) Truncate(size int64) error {
	f.content = f.content[:size]
	return nil
}

func (f *filmedFile) Sync() error { return nil }

func TestAWriteCutAtAnyByteNeverPassesForAState(t *testing.T) {
	long := strings.Repeat("0123456789", 5)
	for _, c := range []struct{ old, next string }{
		{text(1, "removed "+long), text(2, long)},
		{text(1, long), text(2, "added "+long)},
		{text(1, "this "+long), text(2, "that "+long)},
		{"\r\n" + text(1, "removed "+long), "\r\n" + text(2, long)},
	} {
		f := &filmedFile{content: []byte(c.old)}
		must(0, overwrite(f, []byte(c.old), []byte(c.next)))
		if string(f.content) != c.next {
			t.Errorf("got %s, want %s", f.content, c.next)
		}
		for _, frame := range f.frames {
			if left := string(bytes.TrimRight(frame, " ")); left == c.old || left == c.next {
				continue
			}
			if _, err := tfstate.Scan(bytes.NewReader(frame)); err == nil || json.Valid(frame) {
				t.Errorf("a kill could leave %s", frame)
				break
			}
		}
	}
}
