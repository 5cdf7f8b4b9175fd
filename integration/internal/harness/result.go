//go:build unix

package harness

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Result is a finished command. Its Want methods chain, and show the whole
// output when they fail.
type Result struct {
	Stdout, Stderr string
	Code           int
	Calls          Calls // what tfmend ran during this command

	t    T
	args []string
}

const messagePrefix = "tfmend: "

var colour = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// Uncoloured removes terminal colours.
func Uncoloured(text string) string { return colour.ReplaceAllString(text, "") }

// flatten undoes Terraform's colours, gutter and line wrapping.
func flatten(text string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(Uncoloured(text), "│", "")), " ")
}

func (r Result) String() string {
	return Uncoloured(fmt.Sprintf("$ %s\nexit code %d; Terraform calls: %q\n--- stdout\n%s--- stderr\n%s",
		strings.Join(r.args, " "), r.Code, r.Calls, r.Stdout, r.Stderr))
}

// Messages is what tfmend itself said, on stderr or in a -json stream.
func (r Result) Messages() string {
	var messages []string
	for line := range strings.Lines(Uncoloured(r.Stderr)) {
		if strings.HasPrefix(line, messagePrefix) {
			messages = append(messages, strings.TrimSuffix(line, "\n"))
		}
	}
	events, _ := parseStream(r.Stdout) // most output is not a stream
	for _, event := range events {
		if event.fromTfmend() {
			messages = append(messages, event.Message)
		}
	}
	return strings.Join(messages, "\n")
}

// WantCode stops the test on any other exit code.
func (r Result) WantCode(code int) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("want exit code %d\n%s", code, r)
	}
	return r
}

// WantOutput checks for each part on stdout or stderr, however it was wrapped.
func (r Result) WantOutput(parts ...string) Result {
	r.t.Helper()
	return r.wantIn("the output", r.Stdout+"\n"+r.Stderr, parts)
}

// WantMessage checks that tfmend spoke, and that its messages hold each part.
func (r Result) WantMessage(parts ...string) Result {
	r.t.Helper()
	if r.Messages() == "" {
		r.t.Errorf("want a message from tfmend\n%s", r)
		return r
	}
	return r.wantIn("tfmend's messages", r.Messages(), parts)
}

func (r Result) wantIn(where, text string, parts []string) Result {
	r.t.Helper()
	text = flatten(text)
	missing := slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return strings.Contains(text, part) })
	if len(missing) > 0 {
		r.t.Errorf("want %q in %s\n%s", missing, where, r)
	}
	return r
}

// WantSilence checks that tfmend said nothing.
func (r Result) WantSilence() Result {
	r.t.Helper()
	if r.Messages() != "" {
		r.t.Errorf("want no message from tfmend\n%s", r)
	}
	return r
}

// WantHidden checks that no secret is in the output or in Terraform's arguments.
func (r Result) WantHidden(secrets ...string) Result {
	r.t.Helper()
	for _, secret := range secrets {
		if strings.Contains(r.Stdout+r.Stderr+fmt.Sprint(r.Calls), secret) {
			r.t.Errorf("the secret %q was exposed\n%s", secret, r)
		}
	}
	return r
}

// WantApplies checks how many applies and destroys tfmend started.
func (r Result) WantApplies(n int) Result {
	r.t.Helper()
	if got := r.Calls.Applies(); got != n {
		r.t.Errorf("Terraform applied %d times, want %d\n%s", got, n, r)
	}
	return r
}
