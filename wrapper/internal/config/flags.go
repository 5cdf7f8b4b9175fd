package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tfmend/internal/shell"
)

// Flag is one flag. A Bare one has no value.
type Flag struct {
	Name, Value string
	Bare        bool
	// From is the TF_CLI_ARGS variable that it came from, if any.
	From string
}

// Flags is a list of flags, in which the last of a name wins.
type Flags []Flag

// Value returns a flag's value, or "".
func (fs Flags) Value(name string) string {
	if f := fs.Only(name); len(f) > 0 {
		return f[len(f)-1].Value
	}
	return ""
}

// Bool returns a boolean flag's value, or unset if it was not given.
func (fs Flags) Bool(name string, unset bool) bool {
	f := fs.Only(name)
	if len(f) == 0 {
		return unset
	}
	value, _ := strconv.ParseBool(f[len(f)-1].Value) // Terraform rejects a bad one
	return value || f[len(f)-1].Bare
}

// Only returns the flags with these names.
func (fs Flags) Only(names ...string) Flags {
	return slices.DeleteFunc(slices.Clone(fs), func(f Flag) bool { return !slices.Contains(names, f.Name) })
}

// Without returns the flags with other names than these.
func (fs Flags) Without(names ...string) Flags {
	return slices.DeleteFunc(slices.Clone(fs), func(f Flag) bool { return slices.Contains(names, f.Name) })
}

// With returns the flags and one more of the given name for each value.
func (fs Flags) With(name string, values ...string) Flags {
	fs = slices.Clone(fs)
	for _, value := range values {
		fs = append(fs, Flag{Name: name, Value: value})
	}
	return fs
}

// Args writes the flags as arguments.
func (fs Flags) Args() []string {
	args := make([]string, len(fs))
	for i, f := range fs {
		args[i] = "-" + f.Name
		if !f.Bare {
			args[i] += "=" + f.Value
		}
	}
	return args
}

// OfAnyOperation returns the flags that say how to run, and not what to do.
func (fs Flags) OfAnyOperation() Flags {
	return fs.Only("lock", "lock-timeout", "parallelism", "state")
}

// OfApplyingAPlan returns the flags that the apply of a plan file takes, but for variables.
func (fs Flags) OfApplyingAPlan() Flags {
	return slices.Concat(fs.OfAnyOperation(),
		fs.Only("json", "no-color", "compact-warnings", "input", "backup", "auto-approve"),
		// These are OpenTofu's.
		fs.Only("json-into", "suppress-forget-errors", "show-sensitive", "consolidate-warnings", "deprecation"))
}

// Shown writes flags for a person to paste into a shell, each after a space. The value of a -var that is not
// public, or that looks secret, is left to an environment variable. withheld has the names of those.
func (fs Flags) Shown(public func(variable string) bool) (text string, withheld []string) {
	// Variables that all come from TF_CLI_ARGS are left out, since the user's shell gives them to any command.
	if !slices.ContainsFunc(fs.Only("var", "var-file"), func(f Flag) bool { return f.From != "TF_CLI_ARGS" }) {
		fs = fs.Without("var", "var-file")
	}
	for _, f := range fs {
		word := shell.Quote(Flags{f}.Args()...)
		name, value, _ := strings.Cut(f.Value, "=")
		if f.Name == "var" && (!public(name) || looksSecret(name, value)) {
			standIn := "TF_VAR_" + regexp.MustCompile(`\W`).ReplaceAllString(name, "_")
			word, withheld = shell.Quote("-var="+name+"=")+`"${`+standIn+`?}"`, append(withheld, standIn)
		}
		text += " " + word
	}
	return text, withheld
}

// looksSecret guesses whether a variable that no one marked sensitive holds a secret.
// It also withholds a value that a message could not carry whole.
func looksSecret(name, value string) bool {
	secretWords := regexp.MustCompile(`(?i)token|pass|pwd|secret|key|cred|auth|cert|private|dsn|webhook`)
	return secretWords.MatchString(name+" "+value) ||
		regexp.MustCompile(`[\w+]{20}|:\S*@|\?\S+=|[[:cntrl:]]|##\[`).MatchString(value) || len(value) > 1000
}
