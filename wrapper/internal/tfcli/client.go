// Package tfcli calls the real Terraform, bound to one directory, workspace and environment. It knows no rule.
//
// A [Call] is either the user's own command, untouched, or one that tfmend composes. A composed call gets
// nothing from TF_CLI_ARGS, which could make it overwrite a plan or skip a lock, but it gets the same
// variables, including any that came through a pipe and can be read only once.
package tfcli

import (
	"context"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"tfmend/internal/shell"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/state"
)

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
	Variables config.Flags
	// Pipes may be nil.
	Pipes      *Pipes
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

// Call is a Terraform command line with its environment.
type Call struct {
	// Name is the subcommand, which is all of a call that is safe to log.
	Name string
	Args []string
	Env  config.Env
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

// selectionMoved reports whether someone has selected another workspace since the client was made.
func (c *Client) selectionMoved() bool {
	return state.Workspace(c.Dir.Data, c.Env.Get("TF_WORKSPACE")) != c.Workspace
}
