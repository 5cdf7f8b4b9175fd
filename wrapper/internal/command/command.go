// Package command holds tfmend's own commands, `terraform mend NAME`.
//
// Terraform has no command called mend, so none of these hides one of its own. help.go lists them with
// their flags, and both the help and the shell's completion come from that list. A command uses the same
// packages as a watched run, so `mend state` and `mend rescue` write under the same checks.
package command

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"tfmend/installer"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// Setup is what the commands are given.
type Setup struct {
	// Version is tfmend's own.
	Version   string
	Dir       config.Dir
	Env       config.Env
	Report    *report.Reporter
	Installer installer.Config
	Scratch   *state.Scratch
	// Skip is TFMEND_SKIP, and BadSettings is what is wrong with the other settings.
	Skip        string
	BadSettings []error
	// Refresher holds the refresh command, which must not be run if Observe is set.
	Refresher credentials.Refresher
	Observe   bool
	// Connect takes over this process's signals, and returns a client for the Terraform that find returns.
	Connect func(find func(context.Context) (installer.Terraform, error)) *tfcli.Client
	// RenewExpiredKeys gives a client new AWS keys for an s3 backend, if it needs them and there is a refresh command.
	RenewExpiredKeys func(*tfcli.Client)
	// Exec runs a program with its AWS keys kept alive. The program's exit code becomes tfmend's.
	Exec func(program string, args []string) error
}

// A command is one of tfmend's own commands, `terraform mend NAME`.
type command struct {
	name string
	// operand names its one argument, in brackets if that may be left out, with "..." if it may be repeated.
	operand string
	flags   []string
	summary string
	detail  string
	run     func(Setup, arguments) error
	// tolerant commands run even with a bad setting.
	tolerant bool
}

// commandLine is the operand of a command that takes another program's command line.
const commandLine = "-- COMMAND..."

// arguments is what follows a command's name.
type arguments struct {
	// operand is the last of the operands.
	operand      string
	operands     []string
	json, dryRun bool
	refresh      bool
	autoApprove  bool
	lockTimeout  time.Duration
}

// Run runs the command that the words after `terraform mend` name.
func Run(words []string, s Setup) error {
	// What follows "--" is not tfmend's.
	own := len(words)
	if at := slices.Index(words, "--"); at >= 0 {
		own = at
	}
	words = append(
		slices.DeleteFunc(slices.Clone(words[:own]), func(word string) bool { return word == "-no-color" }), words[own:]...)
	if len(words) == 0 || slices.Contains([]string{"help", "-h", "-help", "--help"}, words[0]) {
		return s.Report.Print(overview()...)
	}
	c, found := commandNamed(words[0])
	if !found {
		return fmt.Errorf("there is no command `mend %s`; choose from %s", words[0], strings.Join(commandNames(), ", "))
	}
	args, err := c.parse(words[1:])
	switch {
	case errors.Is(err, flag.ErrHelp):
		return s.Report.Print(c.help()...)
	case err != nil:
		return fmt.Errorf("%w\nusage: %s", err, c.usage())
	case len(s.BadSettings) > 0 && !c.tolerant:
		return s.BadSettings[0]
	}
	return c.run(s, args)
}

func (c command) flagSet(args *arguments) *flag.FlagSet {
	set := flag.NewFlagSet(c.name, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	for _, name := range c.flags {
		switch name {
		case "json":
			set.BoolVar(&args.json, name, false, "Print JSON, one object on each line.")
		case "dry-run":
			set.BoolVar(&args.dryRun, name, false, "List the edits, and write nothing.")
		case "refresh":
			set.BoolVar(&args.refresh, name, false, "Run TFMEND_REFRESH_COMMAND, and check what it prints.")
		case "auto-approve":
			set.BoolVar(&args.autoApprove, name, false, "Do not ask first.")
		case "lock-timeout":
			set.DurationVar(&args.lockTimeout, name, 0, "Wait this long for the state lock, such as 30s.")
		}
	}
	return set
}

// parse takes flags on either side of the operand.
func (c command) parse(words []string) (args arguments, err error) {
	set := c.flagSet(&args)
	if c.operand == commandLine {
		if err = set.Parse(words); err == nil && (set.NArg() == 0 || words[0] != "--") {
			err = errors.New("give the program after --")
		}
		return arguments{operands: set.Args()}, err
	}
	for err = set.Parse(words); err == nil && set.NArg() > 0; err = set.Parse(set.Args()[1:]) {
		// An unset shell variable must not turn `state "$FILE"` into the current state.
		if c.operand == "" || args.operand != "" && !strings.HasSuffix(c.operand, "...") || set.Arg(0) == "" {
			return args, fmt.Errorf("unexpected argument %q", set.Arg(0))
		}
		args.operand, args.operands = set.Arg(0), append(args.operands, set.Arg(0))
	}
	if err == nil && args.operand == "" && c.operand != "" && c.operand[0] != '[' {
		err = fmt.Errorf("%s is missing", strings.TrimSuffix(c.operand, "..."))
	}
	return args, err
}

// print prints one piece of a command's data, as JSON or as lines for people.
func (s Setup) print(args arguments, data any, lines ...string) error {
	if args.json {
		return s.Report.PrintJSON(data)
	}
	return s.Report.Print(lines...)
}
