package command

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
)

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

func commands() []command {
	json := []string{"json"}
	return []command{
		{
			name: "doctor", flags: []string{"json", "refresh"}, run: runDoctor, tolerant: true,
			summary: "Check the set-up and the state",
			detail: `Shows the chosen Terraform and why, the order on PATH, the settings, when the
credentials run out, providers with known faults, and damage in the state. It
checks the refresh command. It downloads nothing, changes nothing and prints no
secret. The exit code is 1 if it finds a problem.`,
		},
		{
			name: "explain", operand: "[FILE]", flags: json, run: runExplain,
			summary: "Give the verdict on each error in a log",
			detail: `Reads Terraform's output or a CI log, from FILE or standard input, and says for
each error which rule knows it, whether that rule retries, and what to do.`,
		},
		{
			name: "state", operand: "[FILE]", flags: []string{"dry-run", "json", "lock-timeout"}, run: runState,
			summary: "Repair the current state, or a state file",
			detail: `Removes null identities, and rolls back the failed helm updates that an earlier
run could not. The state is backed up first and written under its lock.`,
		},
		{
			name: "undo", operand: "[FILE]", flags: []string{"lock-timeout"}, run: runUndo,
			summary: "Take back tfmend's last write to the state",
			detail: `Restores the last backup of the current state, or of FILE, unless the state has
changed since tfmend wrote it. Running it again takes back the undo.`,
		},
		{
			name: "report", operand: "FILE...", flags: json, run: runReport,
			summary: "Sum up the runs in TFMEND_RECORD files",
			detail: `Counts the recorded runs by outcome, by rule and by directory. A FILE of - is
standard input. A torn line is passed over, with a warning.`,
		},
		{
			name: "rescue", flags: []string{"auto-approve", "dry-run"}, run: runRescue,
			summary: "Save the state and free the lock that a run left",
			detail: `Shows how errored.tfstate differs from the backend's state, and asks. Then it
backs that state up, pushes the file, and releases the run's lock. It refuses
if the lock, or the backend's last write, is not provably that run's.`,
		},
		{
			name: "exec", operand: commandLine,
			run:     func(s Setup, args arguments) error { return s.Exec(args.operands[0], args.operands[1:]) },
			summary: "Run a program with its AWS keys kept alive",
			detail: `Serves the keys of TFMEND_REFRESH_COMMAND to the program and to all that it
starts, for as long as it runs. The exit code is the program's.`,
		},
		{
			name: "which", flags: json, run: withInstaller(runWhich),
			summary: "Show the Terraform that this directory uses",
			detail: `Prints its path, and on standard error why it was chosen. It downloads nothing,
and fails if the wanted version is not on the machine yet.`,
		},
		{
			name: "install", operand: "[VERSION]", flags: json, run: withInstaller(runInstall),
			summary: "Install a version of Terraform",
			detail: `Puts a release in TFMEND_HOME. VERSION is a version, a constraint or "latest";
without it, this directory's pin decides.`,
		},
		{
			name: "list", flags: json, run: withInstaller(runList),
			summary: "List the installed versions",
			detail:  `Lists the versions in TFMEND_HOME, newest first.`,
		},
		{
			name: "uninstall", operand: "VERSION", run: withInstaller(runUninstall),
			summary: "Remove an installed version",
			detail:  `Removes one version from TFMEND_HOME.`,
		},
		{
			name: "link", operand: "DIR", flags: json, run: runLink,
			summary: "Put tfmend in DIR under the name terraform",
			detail: `Makes the link, and prints the line for your shell's profile that puts it first
on PATH. It never replaces a terraform that is not tfmend.`,
		},
		{
			name: "version", flags: json, run: runVersion, tolerant: true,
			summary: "Show tfmend's own version",
			detail:  "Prints tfmend's version and platform. `terraform version` prints Terraform's.",
		},
	}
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

func commandNamed(name string) (command, bool) {
	for _, c := range commands() {
		if c.name == name {
			return c, true
		}
	}
	return command{}, false
}

func commandNames() []string {
	var names []string
	for _, c := range commands() {
		names = append(names, c.name)
	}
	return names
}

func overview() []string {
	lines := []string{
		"Usage: terraform [-chdir=DIR] mend COMMAND [-help]",
		"",
		"This terraform is tfmend: it runs the real Terraform, and repairs known failures.",
		"Its own commands are:",
		"",
	}
	for _, c := range commands() {
		lines = append(lines, fmt.Sprintf("  %-18s %s", c.name+" "+c.operand, c.summary))
	}
	return lines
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
			set.DurationVar(&args.lockTimeout, name, 0, "Wait this long for the state lock, as in -lock-timeout=30s.")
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

func (c command) usage() string {
	usage := "terraform mend " + c.name
	for _, name := range c.flags {
		if name == "lock-timeout" {
			name += "=DURATION"
		}
		usage += " [-" + name + "]"
	}
	return strings.TrimSpace(usage + " " + c.operand)
}

func (c command) help() []string {
	const row = "  -%-14s %s"
	lines := slices.Concat([]string{"Usage: " + c.usage(), ""}, strings.Split(c.detail, "\n"), []string{""})
	c.flagSet(&arguments{}).VisitAll(func(f *flag.Flag) { lines = append(lines, fmt.Sprintf(row, f.Name, f.Usage)) })
	return append(lines, fmt.Sprintf(row, "no-color", "Use no colour in messages."))
}
