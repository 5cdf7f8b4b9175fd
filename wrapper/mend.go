package wrapper

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"tfmend/wrapper/internal/proc"
)

// A mendCommand is one of tfmend's own commands, `terraform mend NAME`.
type mendCommand struct {
	name string
	// operand names its one argument, in brackets if that may be left out.
	operand string
	flags   []string
	summary string
	detail  string
	run     func(*run, mendArgs) error
	// tolerant commands run even with a bad setting.
	tolerant bool
}

// mendArgs is what follows a command's name.
type mendArgs struct {
	operand      string
	json, dryRun bool
	lockTimeout  time.Duration
}

// mend runs the command that follows `terraform mend`.
func (r *run) mend() (proc.Exit, error) {
	// These hold TF_CLI_ARGS, which is meant for Terraform's commands.
	r.cmd.Flags, r.cmd.Operands = nil, nil
	words := slices.DeleteFunc(slices.Clone(r.cmd.Rest), func(word string) bool { return word == "-no-color" })
	if len(words) == 0 || slices.Contains([]string{"help", "-h", "-help", "--help"}, words[0]) {
		return proc.Exit{}, r.console.Print(mendOverview()...)
	}
	c, found := mendCommandNamed(words[0])
	if !found {
		return proc.Exit{}, fmt.Errorf("there is no command `mend %s`; choose from %s", words[0], strings.Join(mendCommandNames(), ", "))
	}
	args, err := c.parse(words[1:])
	switch {
	case errors.Is(err, flag.ErrHelp):
		return proc.Exit{}, r.console.Print(c.help()...)
	case err != nil:
		return proc.Exit{}, fmt.Errorf("%w\nusage: %s", err, c.usage())
	}
	if err := r.settingErrors(); len(err) > 0 && !c.tolerant {
		return proc.Exit{}, err[0]
	}
	return proc.Exit{}, c.run(r, args)
}

// settingErrors returns what is wrong with the settings that every command reads.
func (r *run) settingErrors() []error {
	_, logErr := r.settings.logger()
	return slices.DeleteFunc([]error{logErr, r.settings.check()}, func(err error) bool { return err == nil })
}

func (c mendCommand) flagSet(args *mendArgs) *flag.FlagSet {
	set := flag.NewFlagSet(c.name, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	for _, name := range c.flags {
		switch name {
		case "json":
			set.BoolVar(&args.json, name, false, "Print JSON, one object on each line.")
		case "dry-run":
			set.BoolVar(&args.dryRun, name, false, "List the edits, and write nothing.")
		case "lock-timeout":
			set.DurationVar(&args.lockTimeout, name, 0, "Wait this long for the state lock, such as 30s.")
		}
	}
	return set
}

// parse takes flags on either side of the operand.
func (c mendCommand) parse(words []string) (args mendArgs, err error) {
	set := c.flagSet(&args)
	for err = set.Parse(words); err == nil && set.NArg() > 0; err = set.Parse(set.Args()[1:]) {
		// An unset shell variable must not turn `state "$FILE"` into the current state.
		if c.operand == "" || args.operand != "" || set.Arg(0) == "" {
			return args, fmt.Errorf("unexpected argument %q", set.Arg(0))
		}
		args.operand = set.Arg(0)
	}
	if err == nil && args.operand == "" && c.operand != "" && c.operand[0] != '[' {
		err = fmt.Errorf("%s is missing", c.operand)
	}
	return args, err
}

// report prints one piece of a command's data, as JSON or as lines for people.
func (r *run) report(args mendArgs, data any, lines ...string) error {
	if args.json {
		return r.console.PrintJSON(data)
	}
	return r.console.Print(lines...)
}
