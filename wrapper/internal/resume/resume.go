// Package resume prepares the retry of an apply: the rest of the approved plan, and no more.
//
// Running the command again would do both less and more. Terraform forgets a pending
// replace_triggered_by, repeats a finished timestamp() step, and applies whatever the files and data
// sources say by then. So this package edits a copy of the plan file, and calls that the remainder.
//
// Nobody outside a provider can know what landed of a change that was cut off. A resume therefore goes
// on only from a point that it can prove, and anything else is a [Stop]. Its steps work on an attempt
// (attempt.go), some run Terraform for the user's command (job.go), and they have a file each:
//
//  1. progress.go gives each approved change a status, from what Terraform printed and what it stored.
//  2. creates.go decides on the creates that were cut off.
//  3. refresh.go reads, with a plan that is never applied, what was cut off and the new credentials.
//  4. account.go checks that those are for the same account or cluster.
//  5. updates.go decides on the updates and deletes that were cut off.
//  6. values.go checks that what remains gets the values that an unbroken apply would have given it.
//  7. saved.go cuts the remainder from a saved plan, and printed.go from a new plan if there was none.
//  8. remainder.go writes it, has package verify check it, and shows it to the user.
//
// The caller repairs the state beforehand, and runs the apply afterwards. Nothing here writes a state.
package resume

import "runtime/debug"

// SaveMemory makes the garbage collector run early, since a resume holds several copies of the state.
func SaveMemory() (restore func()) {
	debug.FreeOSMemory()
	percent := debug.SetGCPercent(10)
	return func() { debug.SetGCPercent(percent) }
}

// Prepare makes and verifies the remainder of a plan.
func Prepare(job Job, plan Plan, progress Progress) (*Remainder, error) {
	r, a, err := begin(job, plan, progress)
	if err != nil {
		return nil, err
	}
	rest, err := makeRemainder(r, a)
	return rest, advise(r, a, err)
}

// begin takes the steps that need no credentials.
func begin(job Job, plan Plan, progress Progress) (runner, *attempt, error) {
	debug.FreeOSMemory() // the repair's copies of the state
	r, err := newRunner(job, plan.file)
	if err != nil {
		return r, nil, err
	}
	a := &attempt{Plan: plan, Progress: progress, config: r.inputs.Config, dir: r.Terraform.Dir}
	if err = classify(a); err == nil {
		err = merge(decideTainted(job, a), checkUnstored(r, a), checkUnreadable(a))
	}
	return r, a, advise(r, a, err)
}

// makeRemainder takes the other steps.
func makeRemainder(r runner, a *attempt) (*Remainder, error) {
	cutRemainder := cutSaved
	if a.saved == nil {
		cutRemainder = cutPrinted
		if r.Terraform.Encrypts() {
			if rest, encrypted, err := replanEncrypted(r, a); encrypted {
				return rest, err
			}
		}
	}
	c, err := cutRemainder(r, a)
	if err != nil {
		return nil, err
	}
	debug.FreeOSMemory() // the refresh's copy of the state
	return write(r, a, c)
}
