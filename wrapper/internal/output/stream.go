package output

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"sync"
	"time"

	"github.com/tidwall/gjson"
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
	run          *lines          // splits the output of this run
}

// maxHeld bounds memory. Past it, errors are passed on as they are.
const maxHeld = 16 << 20

func newStream(to io.Writer) *stream {
	return &stream{out: bufio.NewWriterSize(to, 256<<10), said: map[string]bool{}, saying: map[string]bool{}}
}

// Write takes a piece of a run's output.
func (s *stream) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = s.run.Write(data) // it never fails
	return len(data), s.out.Flush()
}

// passError holds an error back if it can, and hold agrees.
func (s *stream) passError(line []byte, hold func() bool) {
	if !s.failed && hold() && s.heldSize < maxHeld && line[len(line)-1] == '\n' {
		s.held, s.heldSize = append(s.held, bytes.Clone(line)), s.heldSize+len(line)
		return
	}
	s.release(false)
	s.pass(line)
}

// passEvent leaves out what an earlier run has said of the plan, and adds what they finished to the closing count.
func (s *stream) passEvent(line []byte, e gjson.Result, carried Counts) {
	switch kind := e.Get("type").Str; {
	case kind == "version", kind == "planned_change", kind == "change_summary" && e.Get("changes.operation").Str == "plan":
		message := copyOf(e, `\@message`)
		if s.said[message] {
			return
		}
		s.saying[message] = true
	case kind == "change_summary" && carried != Counts{}:
		line = carried.addToEvent(e)
	}
	s.pass(line)
}

// pass writes a line of Terraform's as it is.
func (s *stream) pass(line []byte) {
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
	maps.Copy(s.said, s.saying)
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
			line = asWarning(gjson.ParseBytes(line))
		}
		s.writeOwn(line)
	}
	s.held, s.failed = nil, !recovered
}
