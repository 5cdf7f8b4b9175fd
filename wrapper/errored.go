package wrapper

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"tfmend/internal/shell"
	"tfmend/rules"
	"tfmend/wrapper/internal/state"
)

// erroredFile is where Terraform leaves a state that it could not save.
const erroredFile = "errored.tfstate"

// erroredState returns nil if there is no such file.
func (r *run) erroredState() fs.FileInfo {
	info, err := os.Stat(r.path(erroredFile))
	if err != nil {
		return nil
	}
	return info
}

func isNewer(now, earlier fs.FileInfo) bool {
	return now != nil && (earlier == nil || !now.ModTime().Equal(earlier.ModTime()) || now.Size() != earlier.Size())
}

func (r *run) warnOfErroredState() {
	if r.cmd.Name != "init" && r.rules.On(rules.StateNotSaved) && r.erroredState() != nil {
		r.console.Warn("%s is left from an earlier run, and may hold changes that the backend lacks; "+
			"tfmend never pushes it: compare it with `%s`, then push or remove it", erroredFile, r.commandLine("state", "pull"))
	}
}

// saveErroredState finishes what the backend's expired credentials kept
// Terraform from: saving the state, then releasing the lock. In the other
// order, a waiting apply would take the lock and fork the state.
func (r *run) saveErroredState(a *attempt) error {
	if !a.unsaved && !a.locked || r.renewed == nil || !r.rules.On(rules.StateNotSaved) {
		return nil
	}
	if a.unwritten {
		return fmt.Errorf("there is no %s of this run's to push", erroredFile)
	}
	lock, err := r.ownLock(a)
	if err != nil {
		return err
	}
	if a.unsaved {
		if err := r.pushErroredState(); err != nil {
			return fmt.Errorf("cannot save %s: %w", erroredFile, err)
		}
		a.unsaved = false
	}
	if _, err := r.query(r.compose("force-unlock -force", nil, lock.ID), nil, true); err != nil {
		return fmt.Errorf("cannot release this run's lock: %w", err)
	}
	a.locked = false
	r.console.Announce("released this run's state lock %s (state-not-saved)", lock.ID)

	// The backend's errors are dealt with. The rest are judged without them.
	rest := slices.DeleteFunc(slices.Clone(a.Errors), func(d rules.Diagnostic) bool {
		return rules.LockNotReleased(d) || rules.Unsaved(d)
	})
	a.verdicts = append(r.rules.JudgeAll(rest), rules.Verdict{Rule: rules.CredentialExpiry, Retry: true})
	return nil
}

// ownLock returns the lock on the state if it is provably the one that a took.
// Terraform prints a lock only to a command that fails to get it.
func (r *run) ownLock(a *attempt) (state.Lock, error) {
	if !a.locked {
		return state.Lock{}, errors.New("this run no longer holds the state lock, so someone else may have written since")
	}
	err := r.probeLock(0)
	var refused failure
	if !errors.As(err, &refused) {
		return state.Lock{}, cmp.Or(err, errors.New("the state is no longer locked, so someone else may have written since"))
	}
	lock, found := state.ParseLock(refused.stderr)
	if !found {
		return lock, fmt.Errorf("cannot tell who holds the state lock: %w", err)
	}
	// Before 1.15 the http backend describes the lock that was asked for.
	if lock.Operation == "untaint" {
		return lock, errors.New("this version of Terraform does not say who holds a lock on this backend")
	}
	operation := "OperationTypeApply"
	switch r.cmd.Name {
	case "plan":
		operation = "OperationTypePlan"
	case "refresh":
		operation = "OperationTypeRefresh"
	}
	if !lock.TakenBy(operation, a.started, cmp.Or(a.Working, a.ended)) {
		a.foreign = true
		return lock, fmt.Errorf("the state lock %s, taken by %s at %s, is not provably this run's", lock.ID, lock.Who, lock.Created)
	}
	return lock, nil
}

func (r *run) pushErroredState() error {
	data, err := os.ReadFile(r.path(erroredFile))
	if err != nil {
		return err
	}
	old, err := r.readState()
	if err != nil {
		return err
	}
	store, _ := r.store() // old was read from it
	if store.Encrypted() {
		return errors.New("the state is encrypted, and a backup of it would not be")
	}
	if old.State != nil {
		if _, err := store.BackUp(old, data); err != nil {
			return fmt.Errorf("cannot back up the state: %w", err)
		}
	}
	if _, err := r.query(r.compose("state push -lock=false", nil, erroredFile), nil, true); err != nil {
		return err
	}
	r.console.Announce("pushed %s to the backend, under this run's lock (state-not-saved)", erroredFile)
	// Left in place, it would invite a second push.
	if err := os.Remove(r.path(erroredFile)); err != nil {
		r.console.Warn("%s is saved, and can go: %v", erroredFile, err)
	}
	return nil
}

// adviseOnErroredState prints the commands that recover by hand.
func (r *run) adviseOnErroredState(a *attempt) {
	if !r.rules.On(rules.StateNotSaved) || r.hosted() {
		return
	}
	push, unlock := r.commandLine("state", "push", erroredFile), ""
	if a.locked && !a.foreign {
		push = r.commandLine("state", "push", "-lock=false", erroredFile)
		if lock, err := r.ownLock(a); err == nil {
			unlock = r.commandLine("force-unlock", "-force", lock.ID)
		} else {
			// With dead credentials the ID cannot be had now, so the command finds it.
			probe := r.commandLine(strings.Fields(lockProbe + " " + noResource)...)
			unlock = fmt.Sprintf(`%s "$(%s 2>&1 | %s)"`, r.commandLine("force-unlock", "-force"), probe, shell.Quote("sed", "-n", "s/^ *ID: *//p"))
		}
	}
	lines := []string{"the state is still locked; with working credentials, run:"}
	if a.unsaved {
		lines = []string{"this run's state is only in " + r.path(erroredFile) + "; do not apply before it is saved. With working credentials, run in this order:", push}
	}
	if a.unwritten {
		// Terraform claims to have written the file even if it could not create it.
		lines[0] = "this run's state reached neither the backend nor " + erroredFile + ". If Terraform printed it above, save that as " +
			erroredFile + "; if not, leave out the push, and import what this run created before you apply. With working credentials, run:"
	}
	if a.foreign {
		lines[0] = "another run may hold the lock or have written; once it has ended, compare `" + r.commandLine("state", "pull") + "` with " + r.path(erroredFile) + " before you run:"
	}
	if unlock != "" {
		lines = append(lines, unlock)
	}
	if len(lines) > 1 {
		r.console.Fail("%s", strings.Join(lines, "\n  "))
	}
}
