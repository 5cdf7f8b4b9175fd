package installer

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// A meter draws on one terminal line how much of a download has been read, and
// wipes the line when it is closed.
type meter struct {
	io.ReadCloser
	out   io.Writer
	total int64 // zero if unknown

	done    int64
	drawnAt time.Time
	width   int
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	m.done += int64(n)
	if err != nil || time.Since(m.drawnAt) >= 100*time.Millisecond {
		const megabyte = 1e6
		line := fmt.Sprintf("tfmend: downloaded %.1f MB", float64(m.done)/megabyte)
		if m.total > 0 {
			line += fmt.Sprintf(" of %.1f (%d%%)", float64(m.total)/megabyte, 100*m.done/m.total)
		}
		// A terminal that has gone away must not fail the download.
		_, _ = io.WriteString(m.out, "\r"+line)
		m.drawnAt, m.width = time.Now(), len(line)
	}
	return n, err
}

func (m *meter) Close() error {
	// Spaces work on consoles that know no escape sequences.
	_, _ = io.WriteString(m.out, "\r"+strings.Repeat(" ", m.width)+"\r")
	return m.ReadCloser.Close()
}
