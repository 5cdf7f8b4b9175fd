package tfcli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"go.uber.org/zap"

	"tfmend/rules"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/state"
)

// maxStderr is far more than any run's errors that tfmend reads.
const maxStderr = 16 << 20

// start runs a call to its end.
func (c *Client) start(call Call, p proc.Command) (proc.Exit, error) {
	binary, err := c.Binary()
	if err != nil {
		return proc.Exit{}, err
	}
	if call, err = c.Pipes.feed(call); err != nil {
		return proc.Exit{}, err
	}
	p.Path, p.Args, p.Env = binary.Path, call.Args, call.Env.With(binary.Env...)
	p.Until = c.until
	began := time.Now()
	exit, err := c.Supervisor.Run(p)
	c.Log.Debug("ran Terraform",
		zap.String("command", call.Name), zap.Int("exit", exit.Code), zap.Duration("took", time.Since(began)))
	if err != nil && !errors.Is(err, proc.ErrInterrupted) {
		err = fmt.Errorf("cannot run %s: %w", binary.Path, err)
	}
	return exit, err
}

// Show runs a call with the user's input and output. In a JSON stream, errors are
// held back for as long as hold says that each may yet be recovered from.
func (c *Client) Show(call Call, hold func(rules.Diagnostic) bool) (proc.Exit, *output.Transcript, error) {
	// Provisioners inherit TF_WORKSPACE, so it is set only if it must be. init may select a workspace itself.
	if call.Name != "init" && c.selectionMoved() {
		call.Env = call.Env.With("TF_WORKSPACE=" + c.Workspace)
	}
	w := c.Console.Watch(hold)
	stdout, stderr := c.Console.Files()
	exit, err := c.start(call, proc.Command{
		Stdin:  os.Stdin,
		Stdout: proc.Output{To: w.Stdout, Like: stdout},
		Stderr: proc.Output{To: w.Stderr, Like: stderr},
		Gate:   c.gate,
	})
	return exit, w.Transcript(), err
}

// unseen runs a call out of the user's sight. It returns a [Failure] if Terraform fails.
func (c *Client) unseen(call Call, stdin io.Reader, stdout io.Writer, policy proc.Policy) error {
	if call.Env.Get("TF_WORKSPACE") == "" {
		call.Env = call.Env.With("TF_WORKSPACE=" + c.Workspace)
	}
	call.Env = call.Env.With("CHECKPOINT_DISABLE=1")
	stderr := &proc.Capped{Limit: maxStderr}
	exit, err := c.start(call, proc.Command{
		Stdin: stdin, Stdout: proc.Output{To: stdout}, Stderr: proc.Output{To: stderr}, OnInterrupt: policy,
	})
	if err != nil || exit.Code == 0 {
		return err
	}
	errs, _ := output.ReadErrors(bytes.NewReader(stderr.Kept.Bytes())) // a buffer cannot fail
	return Failure{call.Name, exit.Code, stderr.Kept.String(), errs}
}

// Write runs a call, unseen, that puts the state in order. It starts even after an interrupt.
func (c *Client) Write(call Call, stdin io.Reader) error {
	return c.unseen(call, stdin, io.Discard, proc.Finish)
}

// document runs a call, unseen, that only prints JSON. An interrupt kills it,
// but it can be started after one, to prepare a write.
func (c *Client) document(call Call) ([]byte, error) {
	policy, stdout := proc.Kill, &proc.Capped{Limit: state.MaxSize}
	if c.Supervisor.Interrupted() {
		policy = proc.Finish
	}
	if err := c.unseen(call, nil, stdout, policy); err != nil {
		return nil, err
	} else if stdout.Over {
		return nil, state.ErrTooLarge
	}
	// Terraform may print warnings first.
	out := stdout.Kept.Bytes()
	if at := bytes.Index(out, []byte("\n{")); at >= 0 && out[0] != '{' {
		out = out[at+1:]
	}
	return out, nil
}

// Failure is the error of a call that the user did not see.
type Failure struct {
	Name   string
	Code   int
	Stderr string
	Errors []rules.Diagnostic
}

func (f Failure) Error() string {
	// The state commands print some errors bare, as their last line.
	lines := strings.Split(strings.TrimSpace(output.Uncoloured([]byte(f.Stderr))), "\n")
	text := lines[len(lines)-1]
	if len(f.Errors) > 0 {
		// The first paragraph has the cause; those after it are general advice.
		cause, _, _ := strings.Cut(strings.TrimSpace(f.Errors[0].Detail), "\n\n")
		text = f.Errors[0].Summary + ": " + cause
	}
	if text = strings.TrimRight(strings.Join(strings.Fields(text), " "), ":."); text == "" {
		return fmt.Sprintf("`terraform %s` ended with status %d", f.Name, f.Code)
	}
	return fmt.Sprintf("`terraform %s` failed: %s", f.Name, text)
}
