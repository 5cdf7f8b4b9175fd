package recovery

import (
	"fmt"
	"slices"

	"tfmend/rules"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/repair"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/workdir"
)

// access regains what an attempt lost: its credentials, and its backend.
type access struct {
	tf      *tfcli.Client
	keeper  *repair.Keeper
	session *credentials.Session
	report  *report.Reporter
	// renewed holds all that the refresh command has set so far.
	renewed cmdline.Env
}

// renew runs the refresh command, and adds what it prints to the environment of all that follows.
func (c *access) renew(a Attempt) error {
	rule := rules.Named(a.Verdicts[slices.IndexFunc(a.Verdicts, func(v rules.Verdict) bool { return v.Asks(rules.Renewal) })].Rule)
	c.report.Emit(report.Event{
		Addresses: a.asking(rules.Renewal), Rule: rule.Name, Action: "renewed", Text: rule.Cause + "; running TFMEND_REFRESH_COMMAND",
	})
	return c.refresh()
}

// refresh is renew without the announcement.
func (c *access) refresh() error {
	// After an interrupt it still runs, for the rescue. The next interrupt ends it.
	printed, env, err := c.session.Renew(c.tf.Supervisor.UntilNextInterrupt(), c.tf.Env)
	c.renewed, c.tf.Env = c.renewed.With(printed...), env
	return err
}

// rescue saves the attempt's state and releases its lock. It returns what is still left.
func (c *access) rescue(a Attempt) (repair.Leftover, error) {
	done, err := c.keeper.Rescue(a.Leftover, a.Holder)
	announce := func(action, format string, args ...any) {
		c.report.Emit(report.Event{Rule: rules.StateNotSaved, Action: action, Text: fmt.Sprintf(format+" (%s)", append(args, rules.StateNotSaved)...)})
	}
	if done.Pushed {
		announce("pushed", "pushed %s to the backend, under this run's lock", workdir.ErroredFile)
	}
	if done.Released != "" {
		announce("unlocked", "released this run's state lock %s", done.Released)
	}
	return done.Left, err
}
