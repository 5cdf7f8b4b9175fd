package output

import (
	"slices"
	"strings"
	"testing"
)

func TestLinesAreTheSameHoweverTheyAreCut(t *testing.T) {
	long := strings.Repeat("x", 3*maxScanned) + "\n"
	for _, want := range [][]string{
		{"one\n", "\n", "\n", "two\r\n", "no newline"},
		{"before\n", long, "after\n", long[:maxScanned-1] + "\n", "\n", long, long},
	} {
		text := strings.Join(want, "")
		for _, size := range []int{1, 2, 5, 4096, maxScanned} {
			var got []string
			var line strings.Builder
			l := &lines{
				each: func(first []byte) {
					if len(first) > maxScanned+size {
						t.Errorf("%d bytes were held", len(first))
					}
					got = append(got, line.String())
					line.Reset()
					line.Write(first)
				},
				rest: func(piece []byte) { line.Write(piece) },
			}
			for piece := range slices.Chunk([]byte(text), size) {
				_, _ = l.Write(piece)
			}
			l.flush()
			if got = append(got, line.String())[1:]; !slices.Equal(got, want) {
				t.Errorf("in pieces of %d: got %.20q, want %.20q", size, got, want)
			}
		}
	}
}
