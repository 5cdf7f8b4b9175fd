package resume

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tfmend/internal/shell"
	"tfmend/internal/words"
	"tfmend/wrapper/internal/config"
)

// Stop is the error of a resume that would have to guess. Unlike any other error, it does
// not put the credentials in question. A step gives its cause, and [advise] adds the commands that all share.
type Stop struct {
	cause     string
	addresses []string
	// next are the ways to go on, the safest first.
	next []option
	// then says what the last command, which applies, is for. It is empty if that only goes on.
	then string
	// needsVariables is set if the commands lack the variables, which only a saved plan has.
	needsVariables bool
}

// option is a command, and what it is for.
type option struct{ purpose, command string }

// Error gives the cause, then the commands, and then any addresses that those do not name.
func (s Stop) Error() string {
	text, width := s.cause, 0
	for _, o := range s.next {
		width = max(width, len(o.purpose))
	}
	for _, o := range s.next {
		text += fmt.Sprintf("\n  %-*s  %s", width+1, o.purpose+":", o.command)
	}
	if s.needsVariables {
		text += "\n  Add the -var and -var-file flags that the plan was made with."
	}
	if slices.ContainsFunc(s.addresses, func(address string) bool { return !strings.Contains(text, address) }) {
		text += "\n  Resources: " + strings.Join(words.Distinct(s.addresses), ", ")
	}
	return text
}

func stop(addresses []string, format string, args ...any) Stop {
	return Stop{cause: fmt.Sprintf(format, args...), addresses: addresses}
}

// stopFor returns a [Stop] if there are any addresses. cause has a verb for their number, as in "2 creates".
func stopFor(addresses []string, noun, cause, then string, first ...option) error {
	if len(addresses) == 0 {
		return nil
	}
	if len(addresses) > 1 {
		noun += "s"
	}
	cause = fmt.Sprintf(cause, fmt.Sprintf("%d %s", len(addresses), noun))
	return Stop{cause: cause, addresses: addresses, next: first, then: then}
}

// stopTainted offers to keep tainted objects, if there are any, or to replace them.
func stopTainted(addresses []string, cause string) error {
	return stopFor(addresses, "create", cause, "Then, or to replace it")
}

// merge makes one stop of several. Each of errs is a [Stop] or nil.
func merge(errs ...error) error {
	var all Stop
	var causes, purposes []string
	for _, err := range errs {
		if s, stopped := errors.AsType[Stop](err); stopped {
			causes = append(causes, s.cause)
			all.addresses, all.next = append(all.addresses, s.addresses...), append(all.next, s.next...)
			if s.then != "" {
				purposes = append(purposes, s.then)
			}
		}
	}
	if len(causes) == 0 {
		return nil
	}
	all.cause, all.then = strings.Join(causes, ".\n  Also, "), strings.Join(purposes, "; ")
	return all
}

// advise ends a [Stop] with the command whose plan shows all that there is to decide, and that
// asks for approval. Any other error is returned as it is.
func advise(r runner, a *attempt, err error) error {
	s, stopped := errors.AsType[Stop](err)
	if !stopped {
		return err
	}
	subcommand, flags := "apply", r.scopeFlags().Without("lock", "lock-timeout", "parallelism")
	if a.saved != nil {
		targets, excludes := a.saved.Scope()
		flags = flags.With("target", targets...).With("exclude", excludes...)
		variables, _ := a.file.Variables() // they have been read before
		s.needsVariables = len(variables) > 0
	}
	if flags.Bool("destroy", false) || a.saved != nil && a.saved.Destroys() {
		subcommand = "destroy"
	}
	flags = flags.Without("destroy").With("replace", a.replacements(a.current(), r.Command.Flags)...)
	last := option{cmp.Or(s.then, "Then"), commandLine(r, subcommand, append(flags, r.variableFlags()...))}
	if s.then == "" && len(s.next) == 0 {
		last.purpose = "To go on"
	}

	// That command would replace every tainted object, also those that the resume was going to keep.
	left, keep := slices.Concat(a.changes.with(tainted), a.changes.with(kept)), "To keep it, if it is complete"
	if slices.ContainsFunc(a.changes, func(c change) bool { return c.writeOnly && slices.Contains(left, c.Address) }) {
		// The next apply gives other resources a new value, and a refresh may store this one's.
		keep = "To keep it, raise its write-only version and"
	}
	s.next = slices.Concat(s.next, forEach(r, left, keep, "untaint"), []option{last})
	s.addresses = slices.Concat(s.addresses, left)
	return s
}

// commandLine writes a Terraform command for the user to run, with no secret in it.
func commandLine(r runner, subcommand string, flags config.Flags, operands ...string) string {
	shown, _ := flags.Shown(r.inputs.Config.Public) // the shell names a variable that is not set
	return strings.TrimSpace(r.Terraform.Dir.CommandLine(subcommand) + shown + " " + shell.Quote(operands...))
}

// maxCommands keeps a stop within a screen.
const maxCommands = 8

// forEach gives an untaint or an import for each address, or for many a single one with a placeholder.
func forEach(r runner, addresses []string, purpose, subcommand string, id ...string) (options []option) {
	if len(addresses) > maxCommands {
		addresses = []string{"ADDRESS"}
	}
	flags := r.Command.Flags.Only("state")
	if subcommand == "import" {
		flags = append(flags, r.variableFlags()...)
	}
	for _, address := range addresses {
		options = append(options, option{purpose, commandLine(r, subcommand, flags, append([]string{address}, id...)...)})
	}
	return options
}

func helmCommand(subcommand, release, namespace string) string {
	return "helm " + subcommand + " " +
		shell.Quote(cmp.Or(release, "RELEASE"), "--namespace", cmp.Or(namespace, "NAMESPACE"))
}
