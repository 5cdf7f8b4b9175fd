package resume

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tfmend/internal/shell"
	"tfmend/internal/tfplan"
	"tfmend/internal/words"
	"tfmend/wrapper/internal/config"
)

// Stop is the error of a resume that would have to guess. Unlike any other error, it does
// not put the credentials in question.
type Stop struct {
	Cause string
	// Next are the ways to go on, the safest first.
	Next      []Option
	Addresses []string
	// NeedsVariables is set if the commands lack the variables, which only a saved plan has.
	NeedsVariables bool
}

// Option is a command, and what it is for.
type Option struct{ Purpose, Command string }

// Error gives the cause, then the commands, and then any addresses that those do not name.
func (s Stop) Error() string {
	text, width := s.Cause, 0
	for _, o := range s.Next {
		width = max(width, len(o.Purpose))
	}
	for _, o := range s.Next {
		text += fmt.Sprintf("\n  %-*s  %s", width+1, o.Purpose+":", o.Command)
	}
	if s.NeedsVariables {
		text += "\n  Add the -var and -var-file flags that the plan was made with."
	}
	if slices.ContainsFunc(s.Addresses, func(address string) bool { return !strings.Contains(text, address) }) {
		text += "\n  Resources: " + strings.Join(words.Distinct(s.Addresses), ", ")
	}
	return text
}

// stop returns a [Stop] after which a new plan shows all that there is to decide. Its command asks for approval.
func (r *run) stop(addresses []string, format string, args ...any) Stop {
	// Terraform never stores -replace, and forgets a replace_triggered_by once its trigger is applied.
	var pending []string
	subcommand, flags := "apply", r.scopeFlags().Without("lock", "lock-timeout", "parallelism")
	var variables map[string]json.RawMessage
	if r.saved == nil {
		pending = r.replacements(r.current())
	} else {
		pending = r.changes.where(func(c change) bool {
			return c.Action == tfplan.Replace && (c.status == waiting || c.status == cutOff) &&
				r.current().Find(c.Address) != nil
		})
		targets, excludes := r.saved.Scope()
		flags = flags.With("target", targets...).With("exclude", excludes...)
		variables, _ = r.saved.Variables() // they have been read before
	}
	if flags.Bool("destroy", false) || r.saved != nil && r.saved.Destroys() {
		subcommand = "destroy"
	}
	command := r.command(slices.Concat(flags.Without("destroy").With("replace", pending...), r.variables()), subcommand)
	// That command would replace every tainted object, also those that the resume was going to keep.
	left := r.changes.where(func(c change) bool { return c.status == tainted || c.status == kept })
	keep := "To keep it, if it is complete"
	if slices.ContainsFunc(left, r.hasWriteOnly) {
		// The next apply gives other resources a new value, and a refresh may store this one's.
		keep = "To keep it, raise its write-only version and"
	}
	next := append(r.forEach(left, keep, "untaint", nil), Option{"To go on", command})
	return Stop{fmt.Sprintf(format, args...), next, slices.Concat(addresses, left), len(variables) > 0}
}

// merge makes one stop of several, so that the command which applies comes once, after all the others.
// Each of errs is a [Stop] or nil.
func merge(errs ...error) error {
	var all Stop
	var causes, purposes []string
	var last Option
	for _, err := range errs {
		s, stopped := errors.AsType[Stop](err)
		if !stopped {
			continue
		}
		last, causes = s.Next[len(s.Next)-1], append(causes, s.Cause)
		if !slices.Contains(purposes, last.Purpose) {
			purposes = append(purposes, last.Purpose)
		}
		for _, o := range s.Next[:len(s.Next)-1] {
			if !slices.Contains(all.Next, o) {
				all.Next = append(all.Next, o)
			}
		}
		all.Addresses, all.NeedsVariables = append(all.Addresses, s.Addresses...), s.NeedsVariables
	}
	if len(causes) == 0 {
		return nil
	}
	plain := func(purpose string) bool { return purpose == "Then" || purpose == "To go on" }
	last.Purpose = cmp.Or(strings.Join(slices.DeleteFunc(purposes, plain), "; "), last.Purpose)
	all.Cause, all.Next = strings.Join(causes, ".\n  Also, "), append(all.Next, last)
	return all
}

func (r *run) variables() config.Flags { return r.Command.Flags.Only("var", "var-file") }

// command writes a Terraform command for the user to run, with no secret in it.
func (r *run) command(flags config.Flags, subcommand string, operands ...string) string {
	shown, _ := flags.Shown(r.inputs.Config.Public) // the shell names a variable that is not set
	return strings.TrimSpace(r.Terraform.Dir.CommandLine(subcommand) + shown + " " + shell.Quote(operands...))
}

// after puts other commands before the stop's last one, and says what that is then for.
func (s Stop) after(options []Option, purpose string) Stop {
	last := len(s.Next) - 1
	s.Next = slices.Concat(options, s.Next[:last], []Option{{purpose, s.Next[last].Command}})
	return s
}

// maxCommands keeps a stop within a screen.
const maxCommands = 8

// forEach gives a subcommand for each address, or for many a single one with a placeholder.
func (r *run) forEach(addresses []string, purpose, verb string, flags config.Flags, id ...string) (options []Option) {
	if len(addresses) > maxCommands {
		addresses = []string{"ADDRESS"}
	}
	flags = append(r.Command.Flags.Only("state"), flags...)
	for _, address := range addresses {
		command := r.command(flags, verb, append([]string{address}, id...)...)
		options = append(options, Option{purpose, command})
	}
	return options
}

// count writes a number of things, as in "1 create" and "2 creates".
func count(addresses []string, noun string) string {
	if len(addresses) == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", len(addresses), noun)
}
