package recovery

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"tfmend/rules"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/repair"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/rescue"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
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

// regained is how far access has been regained after an attempt.
type regained struct {
	// reachable is set if tfmend's own calls reach the state that the attempt worked on.
	reachable bool
	// mark is the serial at which the attempt left that state, and leftover is what could not be rescued.
	mark     mark
	leftover rescue.Unfinished
	err      error
}

// regain renews the credentials, and saves what could not be saved without them, as far as step says to.
func (c *access) regain(a Attempt, step Step, record *rescue.Record) regained {
	got := regained{leftover: a.Leftover}
	if step.Renew {
		got.mark = markOf(a, c.keeper)
		got.err = c.renew(a)
	}
	elsewhere := c.checkPlace(a)
	got.reachable, got.err = elsewhere == nil && !c.keeper.Hosted(), cmp.Or(got.err, elsewhere)
	if step.Rescue && got.reachable {
		var err error
		got.leftover, err = c.rescue(a, record)
		got.err = errors.Join(got.err, err)
	}
	return got
}

// checkPlace fails if tfmend's own calls would reach another state than the attempt did.
func (c *access) checkPlace(a Attempt) error {
	if a.Command == "init" || c.keeper.Err() != nil {
		return nil
	}
	if a.Plan == nil {
		return c.keeper.CheckPlace(c.keeper.Location)
	}
	worked, err := a.Plan.Backend()
	if err != nil {
		return err
	}
	return c.keeper.CheckPlace(worked)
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
	if a.Leftover.Any() {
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
	if !a.Leftover.Any() || c.keeper.Hosted() || c.keeper.Err() != nil || c.checkPlace(a) != nil {
		return nil
	}
	record, err := c.keeper.Rescuer(c.report.Announce).Remember(rescue.Run{
		Unfinished: a.Leftover, Holder: a.Holder, Before: a.Before, Begun: a.begun(),
		Ahead: a.serialAhead(c.keeper.Location),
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
		return a.Leftover, errors.New("cannot tell which backend the run worked on")
	}
	released := false
	err := c.despiteInterrupt(func() error {
		done, err := c.keeper.Rescuer(c.report.Announce).Rescue(record)
		c.report.Rescued(report.Rescue(done))
		released = released || done.Released != ""
		return err
	})
	if err == nil && a.Leftover.Locked && !a.Leftover.Unreported && !released {
		c.report.Announce("this run's state lock is free already (%s)", rules.StateNotSaved)
	}
	// A push proves that nobody has written since, and so does a lock that was held throughout.
	if err == nil && a.Progress.Began() && !a.Leftover.Unsaved && !released {
		err = errors.New("another run may have written the state since the lock ended; run the command again")
	}
	return record.Unfinished, err
}
