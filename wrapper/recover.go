package wrapper

import (
	"errors"
	"fmt"
	"strings"

	"tfmend/rules"
	"tfmend/wrapper/internal/proc"
)

// watch runs the user's command, and recovers it if it can.
func (r *run) watch() (proc.Exit, error) {
	r.vault().Sweep()
	defer func() { r.scratch.Remove() }()

	if err := r.checkBlankState(); err != nil {
		return proc.Exit{}, err
	}
	r.warnOfErroredState()
	first, err := r.attempt(r.asGiven(), r.prepare(), true)
	if err != nil {
		return proc.Exit{}, err
	}
	last := first
	if first.failed() {
		last = r.recover(first)
	}
	r.keepCoderEnv(last, first.gotToWork())
	if !last.failed() {
		if r.cmd.Name == "init" {
			r.warnOfProviderFaults()
		}
		if err := r.closeJournals(); err != nil {
			return proc.Exit{}, err
		}
	}
	r.console.Close(!last.failed())
	return last.exit, nil
}

// recover is the recovery flow. It returns the attempt that decides the exit code.
func (r *run) recover(first *attempt) *attempt {
	if r.hosted() {
		return r.stop(first, errors.New("the run executes remotely, where tfmend cannot mend it"))
	}
	if first.Interrupted || r.supervisor.Interrupted() {
		return r.stop(first, proc.ErrInterrupted)
	}
	if err := r.renew(first); err != nil {
		return r.stop(first, err)
	}
	if err := r.saveErroredState(first); err != nil {
		return r.stop(first, err)
	}
	if first.has(rules.ProviderUnconfigured) {
		return r.changeCluster(first)
	}
	if !first.recoverable() {
		return r.stop(first, nil)
	}
	if first.blind {
		return r.stop(first, errors.New("-concise hides how far the apply got"))
	}
	if r.cmd.PlanFile() != "" || first.Progress.Began() {
		return r.resume(first)
	}
	return r.repeat(first)
}

// repeat runs a command again that failed before it changed anything.
func (r *run) repeat(first *attempt) *attempt {
	if first.has(rules.NullIdentity) {
		if err := r.dropReportedIdentities(first); err != nil {
			return r.stop(first, err)
		}
	}
	r.console.Announce("%s; running %s again", first.cause(), r.cmd.Name)
	second, err := r.attempt(r.asGiven(), r.prepare(), false)
	if err != nil {
		return r.stop(first, err)
	}
	return r.conclude(second)
}

func (r *run) dropReportedIdentities(a *attempt) error {
	snap, err := r.readState()
	if err != nil {
		return fmt.Errorf("cannot read the state: %w", err)
	}
	edits := r.findDamage(snap, a.addresses(rules.NullIdentity)...)
	if len(edits) == 0 {
		return errors.New("the state holds no null identity to remove")
	}
	return r.saveEdits(snap, edits)
}

// conclude ends the one retry.
func (r *run) conclude(second *attempt) *attempt {
	if second.failed() {
		r.stop(second, nil)
		r.console.Fail("the retry did not succeed, and tfmend retries only once")
	}
	return second
}

// cause says in a few words why an attempt is retried.
func (a *attempt) cause() string {
	var causes []string
	seen := map[string]bool{}
	for _, v := range a.verdicts {
		if seen[v.Rule] {
			continue
		}
		seen[v.Rule] = true
		what := "the error matches the team's rule " + v.Rule
		switch v.Rule {
		case rules.CredentialExpiry:
			what = "credentials expired (credential-expiry)"
		case rules.NullIdentity:
			what = "its identity was null (null-identity)"
		case rules.DefaultSecret:
			what = v.Advice
		case rules.StateNotSaved:
			continue
		}
		causes = append(causes, about(a.addresses(v.Rule), what))
	}
	return strings.Join(causes, "; ")
}

// maxNamed keeps a message readable when one token fails a thousand resources.
const maxNamed = 10

// about puts addresses before a message.
func about(addresses []string, text string) string {
	switch n := len(addresses); {
	case n == 0:
		return text
	case n > maxNamed:
		return fmt.Sprintf("%s and %d more: %s", strings.Join(addresses[:maxNamed], ", "), n-maxNamed, text)
	default:
		return strings.Join(addresses, ", ") + ": " + text
	}
}
