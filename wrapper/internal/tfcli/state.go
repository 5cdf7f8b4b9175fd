package tfcli

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"tfmend/internal/lazy"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/state"
)

// These commands do not go through terraform-exec, which drops TF_WORKSPACE and
// pushes without the lock.

// Pull returns the state.
func (c *Client) Pull() ([]byte, error) {
	return c.document(c.Compose("state pull", c.LoadVariables()))
}

// Push writes the state under the lock, without waiting for it.
func (c *Client) Push(data []byte) (state.Pushed, error) {
	pushed, err := c.push("state push", data)
	return pushed, asHeld(err)
}

// PushUnlocked writes the state while the caller holds the lock.
func (c *Client) PushUnlocked(data []byte) (state.Pushed, error) {
	return c.push("state push -lock=false", data)
}

// push turns Terraform's log on, which alone tells what the push replaced. The log can hold the state and the
// backend's credentials, so it is read as it comes, and kept out of every file and error.
func (c *Client) push(command string, data []byte) (state.Pushed, error) {
	call := c.Compose(command, c.LoadVariables(), "-")
	call.Env = call.Env.Without("TF_LOG").With("TF_LOG=json", "CHECKPOINT_DISABLE=1",
		"TF_WORKSPACE="+c.Workspace)
	var log pushLog
	exit, err := c.start(call, proc.Command{
		Stdin: bytes.NewReader(data), Stdout: proc.Output{To: io.Discard}, Stderr: proc.Output{To: &log},
		OnInterrupt: proc.Finish,
	})
	if log.endLine(); err == nil && exit.Code != 0 {
		errs, _ := output.ReadErrors(bytes.NewReader(log.rest.Bytes())) // a buffer cannot fail
		err = Failure{Name: call.Name, Code: exit.Code, Stderr: log.rest.String(), Errors: errs}
	}
	return log.pushed, err
}

// pushLog takes the stderr of a push, and parts the log's lines from the rest.
type pushLog struct {
	pushed state.Pushed
	rest   bytes.Buffer
	line   []byte
}

// maxLogLine is the part of a line that is read. One that dumps a request may be as long as the state.
const maxLogLine = 16 << 10

var serialRead = lazy.Regexp(`^\{"@level":"\w+","@message":"(?:states/remote: state read serial is:|` +
	`statemgr\.Filesystem: read snapshot with lineage \S+ serial) (\d+)`)

func (l *pushLog) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		l.line = append(l.line, part[:min(len(part), maxLogLine-len(l.line))]...)
		if part[len(part)-1] == '\n' {
			l.endLine()
		}
	}
	return len(data), nil
}

func (l *pushLog) endLine() {
	if found := serialRead().FindSubmatch(l.line); found != nil && !l.pushed.Known {
		serial, err := strconv.ParseUint(string(found[1]), 10, 64)
		l.pushed = state.Pushed{Over: serial, Known: err == nil}
	}
	if before, _, _ := bytes.Cut(l.line, []byte(`{"@`)); l.rest.Len() < maxStderr {
		l.rest.Write(before)
	}
	l.line = l.line[:0]
}

// ForceUnlock releases a lock, whoever holds it.
func (c *Client) ForceUnlock(id string) error {
	return c.Write(c.Compose("force-unlock -force", c.LoadVariables(), id), nil)
}

// lockProbe takes the state's lock and, given NoResource, does nothing with it.
const lockProbe, NoResource = state.ProbeOperation + " -no-color -allow-missing", "tfmend_lock_probe.none"

// AwaitLock takes the lock and lets go at once. Some backends would wait for an answer for ever, so it has a limit.
func (c *Client) AwaitLock(timeout time.Duration) error {
	flags := c.LoadVariables().With("lock-timeout", timeout.String())
	ctx, cancel := context.WithTimeout(context.Background(), timeout+time.Minute)
	defer cancel()
	err := c.Until(ctx).Write(c.Compose(lockProbe, flags, NoResource), nil)
	if err != nil && ctx.Err() != nil {
		return errors.New("the backend gave no answer for a minute")
	}
	return asHeld(err)
}

// asHeld marks the error of a command that did not get the lock.
func asHeld(err error) error {
	f, failed := errors.AsType[Failure](err)
	if failed && strings.Contains(f.Stderr, "Error acquiring the state lock") {
		return state.Held{Err: err}
	}
	return err
}
