package watch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/rescue"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// access regains what an attempt lost: its credentials, and its backend.
type access struct {
	tf      *tfcli.Client
	store   *state.Store
	session *credentials.Session
	report  *report.Reporter
	// renewed holds all that the refresh command has set so far.
	renewed config.Env
}

// regained is how far access has been regained after an attempt.
type regained struct {
	// reachable is set if tfmend's own calls reach the state that the attempt worked on.
	reachable bool
	// mark is the serial at which the attempt left that state, and unfinished is what could not be rescued.
	mark       mark
	unfinished rescue.Unfinished
	err        error
}

// regain renews the credentials, and saves what could not be saved without them, as far as step says to.
func (c *access) regain(a Attempt, step Step, record *rescue.Record) regained {
	got := regained{unfinished: a.Unfinished}
	if step.Renew {
		got.mark = markOf(a, c.store)
		got.err = c.renew(a)
	}
	elsewhere := c.checkBackend(a)
	got.reachable, got.err = elsewhere == nil && !c.store.Hosted(), cmp.Or(got.err, elsewhere)
	if step.Rescue && got.reachable {
		var err error
		got.unfinished, err = c.rescue(a, record)
		got.err = errors.Join(got.err, err)
	}
	return got
}

// checkBackend fails if tfmend's own calls would reach another state than the attempt did. Someone may have run init
// with another backend, before the apply of a saved plan or during any command.
func (c *access) checkBackend(a Attempt) (err error) {
	if a.Command == "init" || c.store.Unlocated != nil {
		return nil
	}
	worked := c.store.Location
	if a.Plan != nil {
		if worked, err = a.Plan.Backend(); err != nil {
			return err
		}
	}
	return c.checkInitialised(worked)
}

// checkInitialised fails unless the directory is initialised for this backend and workspace.
func (c *access) checkInitialised(worked state.Location) error {
	now, err := state.Locate(c.tf.Dir.Root, c.tf.Dir.Data, c.store.Workspace, "")
	if err != nil {
		return fmt.Errorf("cannot tell which backend is in use: %w", err)
	}
	return worked.CheckSame(now)
}

// renew runs the refresh command, and adds what it prints to the environment of all that follows.
func (c *access) renew(a Attempt) error {
	rule, cause := rules.StateNotSaved, "the run has lost its backend"
	if i := slices.IndexFunc(a.Verdicts, func(v rules.Verdict) bool { return v.Asks(rules.Renewal) }); i >= 0 {
		rule, cause = a.Verdicts[i].Rule, rules.Named(a.Verdicts[i].Rule).Cause
	}
	c.report.Emit(report.Event{
		Addresses: a.asking(rules.Renewal), Rule: rule, Action: "renewed",
		Text: cause + "; running TFMEND_REFRESH_COMMAND",
	})
	if a.Unfinished.Any() {
		return c.despiteInterrupt(c.refresh)
	}
	return c.refresh()
}

// despiteInterrupt takes a step of a rescue, and takes it again if a first interrupt has cut it short.
// Only a second interrupt ends a rescue that is at work.
func (c *access) despiteInterrupt(step func() error) error {
	supervisor := c.tf.Supervisor
	calm := !supervisor.Interrupted()
	err := step()
	if err != nil && calm && supervisor.Interrupted() && !supervisor.Abandoned() &&
		!errors.Is(err, rescue.ErrWaitInterrupted) {
		c.report.Announce("still saving the state and releasing its lock; interrupt again to stop at once")
		err = step()
	}
	return err
}

// refresh is renew without the announcement.
func (c *access) refresh() error {
	// After an interrupt it still runs, for the rescue. The next interrupt ends it.
	printed, env, err := c.session.Renew(c.tf.Supervisor.UntilNextInterrupt(), c.tf.Env)
	c.renewed, c.tf.Env = c.renewed.With(printed...), env
	return err
}

// remember records what the attempt has left, for the rescue that follows and for `mend rescue`.
// It comes before any wait, in which tfmend may be killed. It returns nil if there is nothing to record.
func (c *access) remember(a Attempt) *rescue.Record {
	if !a.Unfinished.Any() || c.store.Hosted() || c.store.Unlocated != nil || c.checkBackend(a) != nil {
		return nil
	}
	record, err := rescue.New(c.tf, c.store, c.report.Announce).NewRecord(rescue.Run{
		Unfinished: a.Unfinished, Holder: a.Holder, Before: a.Before, Begun: a.begun(),
		Ahead:   a.serialAhead(c.store.Location),
		Inexact: slices.ContainsFunc(a.Errors, func(d rules.Diagnostic) bool { return d.Address == "" && !a.ofLostBackend(d) }),
	})
	if err != nil {
		c.report.Warn("cannot keep a record of this run for `mend rescue`: %v", err)
	}
	return record
}

// serialAhead is the most by which the serial of the attempt's errored.tfstate can be ahead of its last write,
// or 0 if that is not known. Each failed save raises the serial by one, and gives an error that has no address.
func (a Attempt) serialAhead(at state.Location) (ahead uint64) {
	// Once Terraform is told to stop, its saves fail in silence. A local state counts its serial in another way.
	if a.Interrupted || a.Exit.Code != 1 || at.Path != "" {
		return 0
	}
	finished := false
	for _, d := range a.Errors {
		switch {
		case d.Summary == "Failed to persist state to backend":
			// This one only follows the last failed save. OpenTofu raises the serial once more as it writes the file.
			if finished = true; !strings.Contains(d.Detail, "Terraform") {
				ahead++
			}
		case d.Address == "" && !rules.LockNotReleased(d):
			ahead++
		}
	}
	if !finished {
		return 0
	}
	return ahead
}

// rescue saves what an attempt has left of its state, and releases its lock. It returns what is still left.
func (c *access) rescue(a Attempt, record *rescue.Record) (rescue.Unfinished, error) {
	if record == nil {
		return a.Unfinished, errors.New("cannot tell which backend the run worked on")
	}
	released := false
	err := c.despiteInterrupt(func() error {
		done, err := rescue.New(c.tf, c.store, c.report.Announce).Rescue(record)
		c.report.Rescued(report.Rescue(done))
		released = released || done.Released != ""
		return err
	})
	if err == nil && a.Unfinished.Locked && !a.Unfinished.Unreported && !released {
		c.report.Announce("this run's state lock is free already (%s)", rules.StateNotSaved)
	}
	// A push proves that nobody has written since, and so does a lock that was held throughout.
	if err == nil && a.Progress.Began() && !a.Unfinished.Unsaved && !released {
		err = errors.New("another run may have written the state since the lock ended; run the command again")
	}
	return record.Unfinished, err
}
