// Package record is the format of the file that TFMEND_RECORD names, which has one
// JSON line for each watched command. It appends such lines, and sums them up.
package record

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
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

// Events returns one event for each address, or one with none.
func Events(rule, action string, addresses []string) (events []Event) {
	if len(addresses) == 0 {
		addresses = []string{""}
	}
	for _, address := range addresses {
		events = append(events, Event{rule, address, action})
	}
	return events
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

// DirName returns the name of a root module in a record: its path from the top of its
// Git checkout, which is the same on every machine. Outside a checkout it is the whole path.
func DirName(root string) string {
	// Terragrunt works in a copy below the unit's directory, and the copy may be a checkout itself.
	root, _, _ = strings.Cut(root, string(filepath.Separator)+".terragrunt-cache")
	for top := root; top != filepath.Dir(top); top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			name, _ := filepath.Rel(top, root) // root is below top
			return filepath.ToSlash(name)
		}
	}
	return filepath.ToSlash(root)
}
