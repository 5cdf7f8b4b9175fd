package record

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine bounds memory. It is enough for a run that repairs 100,000 resources.
const maxLine = 16 << 20

// Skipped counts the lines that were passed over for one reason. First is the number of the first of them.
type Skipped struct{ Count, First int }

func (s *Skipped) add(number int) { s.Count, s.First = s.Count+1, cmp.Or(s.First, number) }

// Read calls each for every run in a record, and holds only one line at a time.
// It passes over lines that are torn, or have a newer [Format].
func Read(r io.Reader, each func(Run)) (torn, newer Skipped, err error) {
	// PowerShell joins files as UTF-16, with a byte order mark.
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), maxLine)
	number := 1
	for ; lines.Scan(); number++ {
		// Files that were joined keep their byte order marks.
		line := bytes.Trim(lines.Bytes(), " \t\r\uFEFF")
		if len(line) == 0 || line[0] == '#' {
			continue
		}
		run, whole := parse(line)
		switch {
		case run.Format > Format:
			newer.add(number)
		case whole:
			each(run)
		default:
			torn.add(number)
			// A torn line has no line end, so the next run has appended its own to it.
			if run, whole = parse(line[max(bytes.LastIndex(line, []byte(`{"format":`)), 0):]); whole {
				each(run)
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return torn, newer, fmt.Errorf("line %d is longer than the limit of %d MiB", number, maxLine>>20)
	}
	return torn, newer, lines.Err()
}

// parse fills in the format even of a line whose other fields have changed their types.
func parse(line []byte) (run Run, whole bool) {
	err := json.Unmarshal(line, &run)
	return run, err == nil && run.Format == Format && run.Outcome != ""
}
