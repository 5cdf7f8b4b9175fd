package config

import (
	"slices"
	"strings"

	"github.com/mattn/go-shellwords"
)

// Command is one invocation of Terraform.
type Command struct {
	// Args is the command line as given, without the program's name.
	Args []string
	// Chdir is the value of -chdir, or "".
	Chdir string
	// Name is the subcommand. It is "version" if a version flag is anywhere,
	// and "" if there is none or Terraform will reject the line.
	Name string
	// Rest is what follows the subcommand in Args.
	Rest []string
	Help bool
	// Flags are in the order Terraform sees them, those of TF_CLI_ARGS* first.
	Flags    Flags
	Operands []string
}

// ParseCommand reads args and the TF_CLI_ARGS variables. It never fails: a line that
// Terraform would reject gets no Name, so that it is handed over untouched.
func ParseCommand(args []string, getenv func(string) string) Command {
	c := Command{Args: args}
	at, strayFlag := 0, false
	for ; at < len(args) && (args[at] == "" || args[at][0] == '-'); at++ {
		if dir, ok := strings.CutPrefix(args[at], "-chdir="); ok && dir != "" && c.Chdir == "" {
			c.Chdir = dir
		} else {
			strayFlag = true
		}
	}
	words := args
	if at < len(args) && !strayFlag {
		c.Rest = args[at+1:]
		variable := "TF_CLI_ARGS_" + strings.ReplaceAll(args[at], "-", "_")
		named, err1 := shellwords.Parse(getenv(variable))
		general, err2 := shellwords.Parse(getenv("TF_CLI_ARGS"))
		if args[at] == "mend" { // tfmend's own commands take only -no-color from the variables
			named, err1, err2 = nil, nil, nil
			general = slices.DeleteFunc(general, func(word string) bool { return word != "-no-color" })
		}
		if err1 == nil && err2 == nil {
			c.Name, words = args[at], slices.Concat(named, general, c.Rest)
			c.readFlags(words, slices.Concat(
				slices.Repeat([]string{variable}, len(named)), slices.Repeat([]string{"TF_CLI_ARGS"}, len(general)),
				make([]string, len(c.Rest))))
		}
	}
	for _, word := range words {
		if word == "--" && c.Name == "mend" {
			break // the rest is another program's command line
		}
		switch word {
		case "-v", "-version", "--version":
			c.Name = "version"
		case "-h", "-help", "--help":
			c.Help = true
		}
	}
	return c
}

// readFlags follows Go's flag package, which stops at the first operand. from
// holds each word's source.
func (c *Command) readFlags(words, from []string) {
	ended := false
	for i := 0; i < len(words); i++ {
		word := words[i]
		switch {
		// Terraform takes these out wherever they are, before it parses.
		case word == "-no-color" || word == "-compact-warnings":
			c.Flags = append(c.Flags, Flag{Name: word[1:], Bare: true, From: from[i]})
		case !ended && word == "--":
			ended = true
		case ended || len(word) < 2 || word[0] != '-':
			ended = true
			c.Operands = append(c.Operands, word)
		default:
			name, value, joined := strings.Cut(strings.TrimPrefix(word[1:], "-"), "=")
			if !joined && takesValue(name) && i+1 < len(words) {
				i++
				value, joined = words[i], true
			}
			c.Flags = append(c.Flags, Flag{name, value, !joined, from[i]})
		}
	}
}

// takesValue knows the flags of the watched commands, OpenTofu's included.
func takesValue(name string) bool {
	switch name {
	case "backend-config", "backup", "config", "deprecation", "exclude", "exclude-file", "from-module",
		"generate-config-out", "invoke", "json-into", "lock-timeout", "lockfile", "out", "parallelism", "plugin-dir",
		"replace", "state", "state-out", "target", "target-file", "test-directory", "var", "var-file":
		return true
	default:
		return false
	}
}

// Watched reports whether tfmend stays to watch the command, rather than
// handing it over.
func (c Command) Watched() bool {
	return !c.Help && (c.Applies() || slices.Contains([]string{"init", "plan", "refresh", "import"}, c.Name))
}

// Applies reports whether the command changes infrastructure.
func (c Command) Applies() bool { return c.Name == "apply" || c.Name == "destroy" }

// Plans reports whether the command makes a plan from the current state.
func (c Command) Plans() bool {
	return c.Name == "plan" || c.Name == "refresh" || c.Applies() && c.PlanFile() == ""
}

// PlanFile returns the saved plan that the command applies or shows, or "".
func (c Command) PlanFile() string {
	if (c.Name == "apply" || c.Name == "show") && len(c.Operands) == 1 {
		return c.Operands[0]
	}
	return ""
}
