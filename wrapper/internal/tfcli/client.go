// Package tfcli calls the real Terraform, bound to one directory, workspace and environment. It knows no rule.
//
// A [Call] is either the user's own command, untouched, or one that tfmend composes. A composed call gets
// nothing from TF_CLI_ARGS, which could make it overwrite a plan or skip a lock, but it gets the same
// variables, including any that came through a pipe and can be read only once.
package tfcli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"tfmend/internal/shell"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/state"
)

// Call is a Terraform command line with its environment.
type Call struct {
	// Name is the subcommand, which is all of a call that is safe to log.
	Name string
	Args []string
	Env  config.Env
}

// Binary is the real Terraform.
type Binary struct {
	Path string
	// Env holds the variables that it must be started with.
	Env []string
}

// Options is what a [Client] is bound to.
type Options struct {
	// Binary is called before the first call, so that work on a local state needs no Terraform.
	Binary func() (Binary, error)
	Dir    config.Dir
	Env    config.Env
	// Variables are the user's -var and -var-file flags.
	Variables  config.Flags
	Pipes      Pipes
	Supervisor *proc.Supervisor
	Console    *output.Console
	Log        *zap.Logger
}

// Client runs Terraform's commands. Its Env changes when credentials are renewed.
type Client struct {
	Options
	// Workspace is the one that was selected when the client was made.
	Workspace string
	// Encrypts reports whether OpenTofu is told to encrypt states or plans.
	Encrypts func() bool

	loadsWithVariables func() bool
	gate               *proc.Gate
	until              context.Context
}

// New returns a client, and fixes its workspace.
func New(o Options) *Client {
	o.Binary = sync.OnceValues(o.Binary)
	c := &Client{Options: o, Workspace: state.Workspace(o.Dir.Data, o.Env.Get("TF_WORKSPACE"))}
	c.Encrypts = sync.OnceValue(func() bool { return o.Env.Get("TF_ENCRYPTION") != "" || o.Dir.Encrypts() })
	c.loadsWithVariables = sync.OnceValue(func() bool { return c.Encrypts() || o.Dir.LoadsWithVariables() })
	return c
}

// Behind returns a client for one [Client.Show], whose output waits at the gate.
func (c *Client) Behind(gate *proc.Gate) *Client {
	gated := *c
	gated.gate = gate
	return &gated
}

// Until returns a client whose calls are interrupted once ctx is done.
func (c *Client) Until(ctx context.Context) *Client {
	limited := *c
	limited.until = ctx
	return &limited
}

// AsGiven is the user's own command, untouched.
func (c *Client) AsGiven(cmd config.Command) Call { return Call{cmd.Name, cmd.Args, c.Env} }

// Compose makes a call of tfmend's own. flags are all its flags: the user's
// TF_CLI_ARGS* are cleared. A variable travels the way that the user sent it, as
// other users can read a command line, and provisioners the environment.
func (c *Client) Compose(name string, flags config.Flags, operands ...string) Call {
	env := c.Env.Without("TF_CLI_ARGS")
	var inherited, given config.Flags
	for _, f := range flags {
		if f.From != "" && (f.Name == "var" || f.Name == "var-file") {
			inherited = append(inherited, f)
		} else {
			given = append(given, f)
		}
	}
	words := strings.Fields(name)
	if len(inherited) > 0 {
		// The variable is named for the subcommand, since a plain TF_CLI_ARGS would also reach
		// a provisioner's `terraform output`.
		subcommand := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word[0] == '-' })
		variable := "TF_CLI_ARGS_" + strings.ReplaceAll(strings.Join(subcommand, "_"), "-", "_")
		env = env.With(variable + "=" + shell.Quote(inherited.Args()...))
	}
	return Call{name, c.Dir.Args(slices.Concat(words, given.Args(), operands)...), env}
}

// LoadVariables returns the user's variables if a command needs them only to load
// the configuration or to find its encryption key, and otherwise none.
func (c *Client) LoadVariables() config.Flags {
	if len(c.Variables) > 0 && c.loadsWithVariables() {
		return c.Variables
	}
	return nil
}

// start runs a call to its end.
func (c *Client) start(call Call, p proc.Command) (proc.Exit, error) {
	binary, err := c.Binary()
	if err != nil {
		return proc.Exit{}, err
	}
	p.Path, p.Args, p.Env, p.Until = binary.Path, call.Args, call.Env.With(binary.Env...), c.until
	for _, pipe := range c.Pipes {
		if err := pipe.refill(); err != nil {
			return proc.Exit{}, fmt.Errorf("cannot pass %s on: %w", pipe.given, err)
		}
		p.Args, p.Env = pipe.rename(p.Args), pipe.renameIn(p.Env)
	}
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
	// Provisioners inherit TF_WORKSPACE, so it is set only if someone has selected another workspace since
	// the client was made. init may select a workspace itself.
	if call.Name != "init" && state.Workspace(c.Dir.Data, c.Env.Get("TF_WORKSPACE")) != c.Workspace {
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
	call.Env = call.Env.With("TF_WORKSPACE="+c.Workspace, "CHECKPOINT_DISABLE=1")
	stderr := &proc.Capped{Limit: maxStderr}
	exit, err := c.start(call, proc.Command{
		Stdin: stdin, Stdout: proc.Output{To: stdout}, Stderr: proc.Output{To: stderr}, OnInterrupt: policy,
	})
	if err != nil || exit.Code == 0 {
		return err
	}
	return newFailure(call.Name, exit.Code, stderr.Kept.String())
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

// ErrPrompted is returned for a plan that lacks the value of a variable.
var ErrPrompted = errors.New("a value typed at a prompt cannot be given to a new plan; " +
	"pass it with -var or as a TF_VAR_, and run this again")

// PlanCall makes the call that saves a plan in out, unless that is "", for [Client.Plan].
func (c *Client) PlanCall(flags config.Flags, out string) Call {
	if flags = flags.Without("json", "input", "out").With("input", "false"); out != "" {
		flags = flags.With("out", out)
	}
	return c.Compose("plan -json", flags)
}

// Plan runs a [Client.PlanCall] unseen. It returns the addresses that were
// refreshed or read, even beside a [Failure].
func (c *Client) Plan(call Call) (read map[string]bool, err error) {
	var events output.PlanEvents
	// A plan holds the lock, so an interrupt must reach it and not kill it.
	err = c.unseen(call, nil, events.Writer(), proc.Forward)
	f, failed := errors.AsType[Failure](err)
	switch f.Errors = append(f.Errors, events.Errors...); {
	case c.Supervisor.Interrupted():
		return nil, proc.ErrInterrupted
	case slices.ContainsFunc(f.Errors, func(d rules.Diagnostic) bool {
		return d.Summary == "No value for required variable"
	}):
		return nil, ErrPrompted
	case failed:
		f.Name = "plan"
		return events.Read, f
	}
	return events.Read, err
}

// ShowPlan returns a saved plan as JSON. It takes half as long as an apply of the plan.
func (c *Client) ShowPlan(path string) ([]byte, error) {
	return c.document(c.Compose("show -json", c.LoadVariables(), path))
}

// The state commands do not go through terraform-exec, which drops TF_WORKSPACE and
// pushes without the lock.

// Pull returns the state.
func (c *Client) Pull() ([]byte, error) {
	return c.document(c.Compose("state pull", c.LoadVariables()))
}

// Push writes the state, and does not wait for the lock. If lock is false it takes none, as the caller holds it.
//
// It turns Terraform's log on, which alone tells what the push replaced. The log can hold the state and the
// backend's credentials, so it is read as it comes, and kept out of every file and error.
func (c *Client) Push(data []byte, lock bool) (state.Pushed, error) {
	command := "state push"
	if !lock {
		command += " -lock=false"
	}
	call := c.Compose(command, c.LoadVariables(), "-")
	call.Env = call.Env.Without("TF_LOG").With("TF_LOG=json", "CHECKPOINT_DISABLE=1", "TF_WORKSPACE="+c.Workspace)
	var log pushLog
	exit, err := c.start(call, proc.Command{
		Stdin: bytes.NewReader(data), Stdout: proc.Output{To: io.Discard}, Stderr: proc.Output{To: &log},
		OnInterrupt: proc.Finish,
	})
	if log.endLine(); err == nil && exit.Code != 0 {
		err = newFailure(call.Name, exit.Code, log.rest.String())
	}
	return log.pushed, err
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
	return err
}
