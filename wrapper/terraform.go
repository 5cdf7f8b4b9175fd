package wrapper

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"tfmend/internal/shell"
	"tfmend/rules"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/diag"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/state"
)

// call is a Terraform command line with its environment.
type call struct {
	name string // the subcommand, which is all of it that is safe to log
	args []string
	env  environ
}

// asGiven is the user's own command, untouched.
func (r *run) asGiven() call { return call{r.cmd.Name, r.cmd.Args, r.env} }

// compose makes a call of tfmend's own. flags are all its flags: the user's
// TF_CLI_ARGS* are cleared. A variable travels the way that the user sent it, as
// other users can read a command line, and provisioners the environment.
func (r *run) compose(name string, flags cmdline.Flags, operands ...string) call {
	env := r.env.without("TF_CLI_ARGS")
	var inherited, given cmdline.Flags
	for _, f := range flags {
		if f.From != "" && (f.Name == "var" || f.Name == "var-file") {
			inherited = append(inherited, f)
		} else {
			given = append(given, f)
		}
	}
	words := strings.Fields(name)
	if len(inherited) > 0 {
		// Named for the subcommand, it does not spoil a provisioner's `terraform output`.
		subcommand := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word[0] == '-' })
		env = env.with("TF_CLI_ARGS_" + strings.Join(subcommand, "_") + "=" + shell.Quote(inherited.Args()...))
	}
	return call{name, r.inDir(slices.Concat(words, given.Args(), operands)), env}
}

// start runs a call to its end.
func (r *run) start(c call, p proc.Command) (proc.Exit, error) {
	p.Path, p.Args, p.Env = r.terraform.Path, c.args, c.env
	began := time.Now()
	exit, err := r.supervisor.Run(p)
	r.console.Log.Debug("ran Terraform", zap.String("command", c.name), zap.Int("exit", exit.Code), zap.Duration("took", time.Since(began)))
	if err != nil && !errors.Is(err, proc.ErrInterrupted) {
		err = fmt.Errorf("cannot run %s: %w", r.terraform.Path, err)
	}
	return exit, err
}

// show runs a call with the user's input and output.
func (r *run) show(c call, w *output.Watcher) (proc.Exit, *output.Transcript, error) {
	stdout, stderr := r.console.Files()
	exit, err := r.start(c, proc.Command{
		Stdin:  os.Stdin,
		Stdout: proc.Output{To: w.Stdout, Like: stdout},
		Stderr: proc.Output{To: w.Stderr, Like: stderr},
	})
	return exit, w.Transcript(), err
}

// failure is the error of a call that the user did not see.
type failure struct {
	name   string
	code   int
	stderr string
}

func (f failure) diagnostics() []rules.Diagnostic {
	errs, _ := diag.Read(strings.NewReader(f.stderr)) // a string cannot fail
	return errs
}

func (f failure) Error() string {
	// The state commands print some errors bare, as their last line.
	lines := strings.Split(strings.TrimSpace(output.Uncoloured([]byte(f.stderr))), "\n")
	text := lines[len(lines)-1]
	if errs := f.diagnostics(); len(errs) > 0 {
		// The first paragraph has the cause; those after it are general advice.
		cause, _, _ := strings.Cut(strings.TrimSpace(errs[0].Detail), "\n\n")
		text = errs[0].Summary + ": " + cause
	}
	if text = strings.TrimRight(strings.Join(strings.Fields(text), " "), ":."); text == "" {
		return fmt.Sprintf("`terraform %s` ended with status %d", f.name, f.code)
	}
	return fmt.Sprintf("`terraform %s` failed: %s", f.name, text)
}

// query runs a call unseen and returns its stdout. Calls that put state in
// order run even after an interrupt.
func (r *run) query(c call, stdin io.Reader, writes bool) ([]byte, error) {
	policy := proc.Kill
	if writes || r.supervisor.Interrupted() {
		policy = proc.Finish
	}
	stdout, stderr := &capped{limit: state.MaxSize}, &capped{limit: 16 << 20}
	c.env = c.env.with("CHECKPOINT_DISABLE=1")
	exit, err := r.start(c, proc.Command{
		Stdin: stdin, Stdout: proc.Output{To: stdout}, Stderr: proc.Output{To: stderr}, OnInterrupt: policy,
	})
	switch {
	case err != nil:
		return nil, err
	case exit.Code != 0:
		return nil, failure{c.name, exit.Code, stderr.buf.String()}
	case stdout.over:
		return nil, state.ErrTooLarge
	}
	return stdout.buf.Bytes(), nil
}

// capped keeps what is written to it, up to a limit.
type capped struct {
	buf   bytes.Buffer
	limit int
	over  bool
}

func (c *capped) Write(data []byte) (int, error) {
	if c.over = c.over || c.buf.Len()+len(data) > c.limit; !c.over {
		c.buf.Write(data)
	}
	return len(data), nil
}

// queryJSON is query for a call that prints a document. It skips the warnings
// that Terraform may print first.
func (r *run) queryJSON(c call) ([]byte, error) {
	out, err := r.query(c, nil, false)
	if at := bytes.Index(out, []byte("\n{")); at >= 0 && out[0] != '{' {
		out = out[at+1:]
	}
	return out, err
}
