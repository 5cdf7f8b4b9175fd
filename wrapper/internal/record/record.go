// Package record is the format of the file that TFMEND_RECORD names, which has one
// JSON line for each watched command. It appends such lines, and sums them up.
package record

import (
	"encoding/json"
	"errors"
	"os"
	"syscall"
	"time"
)

// Format is the version of the lines that this package writes and reads.
const Format = 1

// Run is one line of a record. It holds no values, arguments or error text.
type Run struct {
	// Format must stay the first field: after a torn line, it marks where the next one starts.
	Format  int       `json:"format"`
	Time    time.Time `json:"time"`
	Dir     string    `json:"dir"`
	Command string    `json:"command"`
	Exit    int       `json:"exit"`
	Seconds float64   `json:"seconds"`
	Outcome string    `json:"outcome"`
	Events  []Event   `json:"events"`
}

// Event is one thing that a rule did. Address is empty if it concerns no one resource.
type Event struct {
	Rule    string `json:"rule"`
	Address string `json:"address"`
	Action  string `json:"action"`
}

// Append adds a run to the record at path. The line goes out in one write to a file
// in append mode, which the operating system does not interleave with another's.
func Append(path string, run Run) error {
	run.Format, run.Events = Format, append([]Event{}, run.Events...)
	line, err := json.Marshal(run)
	if err != nil {
		return err
	}
	// Without O_NONBLOCK, a named pipe that no one reads would hold the command for ever.
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(append(line, '\n'))
	return errors.Join(err, f.Close())
}
