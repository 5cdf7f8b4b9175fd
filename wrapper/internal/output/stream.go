package output

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"tfmend/rules"
)

// stream makes one JSON stream of several runs of Terraform and tfmend's own
// messages, so that a recovered command reads as one good run.
type stream struct {
	mu  sync.Mutex // held for each piece of a run's output, and each message
	out *bufio.Writer

	opened   bool     // its first line is out
	midLine  bool     // the last thing written had no newline
	early    [][]byte // tfmend's lines, waiting for Terraform's version line to go first
	held     [][]byte // errors that may yet become warnings
	heldSize int
	failed   bool // an error is out, so none is worth holding

	said, saying map[string]bool // the plan's lines in earlier runs, and in this one
	carried      Counts          // what earlier runs finished
}

// maxHeld bounds memory. Past it, errors are passed on as they are.
const maxHeld = 16 << 20

func newStream(to io.Writer) *stream {
	return &stream{out: bufio.NewWriterSize(to, 256<<10), said: map[string]bool{}, saying: map[string]bool{}}
}

// pieceWriter gives each piece of a run's output to the stream's splitter, and then flushes.
type pieceWriter struct {
	*stream
	splitter *lines
}

func (p pieceWriter) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = p.splitter.Write(data) // it never fails
	return len(data), p.out.Flush()
}

// pass takes a line of Terraform's.
func (s *stream) pass(line []byte, e *event, hold func(rules.Diagnostic) bool) {
	switch {
	case e.err != nil:
		if !s.failed && hold != nil && hold(*e.err) && s.heldSize < maxHeld && line[len(line)-1] == '\n' {
			s.held, s.heldSize = append(s.held, bytes.Clone(line)), s.heldSize+len(line)
			return
		}
		s.release(false)
	case e.Type == "version", e.Type == "planned_change", e.Type == "change_summary" && e.Changes.Operation == "plan":
		if s.said[e.Message] {
			return
		}
		s.saying[e.Message] = true
	case e.Type == "change_summary" && s.carried != Counts{}:
		line = s.carried.addToEvent(line, e)
	}
	s.passRest(line)
	if !s.opened && !s.midLine {
		s.open()
	}
}

func (s *stream) passRest(piece []byte) {
	_, _ = s.out.Write(piece) // the sink never fails
	s.midLine = piece[len(piece)-1] != '\n'
}

func (s *stream) open() {
	s.opened = true
	for _, line := range s.early {
		s.writeOwn(line)
	}
	s.early = nil
}

func (s *stream) writeOwn(line []byte) {
	if s.midLine {
		s.passRest([]byte("\n"))
	}
	s.passRest(line)
	_ = s.out.Flush()
}

func (s *stream) endRun() {
	for message := range s.saying {
		s.said[message] = true
	}
	_ = s.out.Flush()
}

// log adds one of tfmend's messages.
func (s *stream) log(level, message string) {
	line, _ := json.Marshal(struct { // strings always encode
		Level     string `json:"@level"`
		Message   string `json:"@message"`
		Module    string `json:"@module"`
		Timestamp string `json:"@timestamp"`
		Type      string `json:"type"`
	}{
		level, message, "terraform.ui",
		// Coder parses exactly six fractional digits.
		time.Now().Format("2006-01-02T15:04:05.000000Z07:00"), "log",
	})
	if line = append(line, '\n'); s.opened {
		s.writeOwn(line)
	} else {
		s.early = append(s.early, line)
	}
}

// release writes all that is held back.
func (s *stream) release(recovered bool) {
	s.open()
	for _, line := range s.held {
		if recovered {
			line = asWarning(line)
		}
		s.writeOwn(line)
	}
	s.held, s.failed = nil, !recovered
}

func asWarning(line []byte) []byte {
	return edited(line, map[string]any{
		`\@level`:             "warn",
		`\@message`:           "Warning: " + gjson.GetBytes(line, "diagnostic.summary").Str,
		"diagnostic.severity": "warning",
	})
}

// edited sets values by path, and keeps every field that tfmend does not know.
func edited(line []byte, values map[string]any) []byte {
	line = bytes.TrimSpace(line)
	for path, value := range values {
		line, _ = sjson.SetBytes(line, path, value) // the paths are constants
	}
	return append(line, '\n')
}
