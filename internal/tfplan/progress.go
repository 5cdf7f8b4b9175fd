package tfplan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"tfmend/internal/tfstate"
)

// Progress is what one apply said it would do, and how far it got, as told by
// its output. The zero value is an apply that has said nothing.
type Progress struct {
	plan       Plan
	summary    bool // the plan's closing count was seen, and agreed
	steps      map[string]Steps
	reads      []string
	unreliable error // why its output cannot be trusted, if it cannot
}

// Steps is how far an apply got at one address. Each step that ended has also begun.
type Steps struct {
	Creating, Created bool
	Updating, Updated bool
	Deleting          bool
	// Deleted counts deposed objects too, since the output does not tell them apart.
	Deleted int
	// Provisioning is set if a provisioner started.
	Provisioning bool
}

// Steps returns how far the apply got at an address.
func (p *Progress) Steps(address string) Steps { return p.steps[address] }

// maxReads is how many reads are recorded. They come in bulk, and the first ones
// are enough to show that the credentials worked.
const maxReads = 1000

// WantsReads reports whether [Progress.Read] would record another.
func (p *Progress) WantsReads() bool { return len(p.reads) < maxReads }

// Read records that a refresh, or the read of a data source, began.
func (p *Progress) Read(address string) {
	if p.WantsReads() {
		p.reads = append(p.reads, address)
	}
}

// Reads returns the addresses that [Progress.Read] has recorded.
func (p *Progress) Reads() []string { return slices.Clone(p.reads) }

// Provision records that a provisioner started.
func (p *Progress) Provision(address string) {
	if s, begun := p.steps[address]; begun {
		s.Provisioning = true
		p.steps[address] = s
	}
}

// AnnounceImported records that the object of the last announced change is imported first.
func (p *Progress) AnnounceImported() {
	if n := len(p.plan.Changes); n > 0 {
		p.plan.Changes[n-1].Import = true
	}
}

// Announce records a change of the plan that the apply printed.
func (p *Progress) Announce(c Change) { p.plan.Changes = append(p.plan.Changes, c) }

// AnnounceUnknown records that the apply does something that is not a [Change].
func (p *Progress) AnnounceUnknown() { p.plan.opaque = true }

// Summarize records the plan's closing count, which proves that no announced
// change was missed or misread.
func (p *Progress) Summarize(add, change, destroy int) {
	n := map[Action]int{}
	for _, c := range p.plan.Changes {
		n[c.Action]++
	}
	forgotten := n[Delete] + n[Replace] - destroy
	p.summary = add == n[Create]+n[Replace] && change == n[Update] && 0 <= forgotten && forgotten <= n[Replace]
	if p.summary && forgotten > 0 {
		p.unreliable = ErrReplacesWithoutDestroying
	}
}

// ErrReplacesWithoutDestroying is the reason for not following a replacement under destroy = false.
var ErrReplacesWithoutDestroying = errors.New("the plan replaces a resource without destroying it (destroy = false)")

// InsideError records that an error held a line of a plan or of progress, as when a provisioner runs Terraform.
func (p *Progress) InsideError() {
	p.unreliable = errors.New("an error quotes lines that read as Terraform's own progress")
}

// Check fails if what the apply printed does not tell what it did.
func (p *Progress) Check() error {
	if p.plan.opaque {
		return errors.New("the plan invokes actions or makes changes that tfmend cannot follow")
	}
	return p.unreliable
}

// Addresses returns those at which a create, update or delete began, sorted.
func (p *Progress) Addresses() []string { return slices.Sorted(maps.Keys(p.steps)) }

// Plan returns the announced plan. It has no values.
func (p *Progress) Plan() (*Plan, error) {
	if !p.summary {
		return nil, errors.New("its output does not show the whole plan")
	}
	return &p.plan, nil
}

// Start records that a create, update or delete began.
func (p *Progress) Start(address string, a Action) {
	if p.steps == nil {
		p.steps = map[string]Steps{}
	}
	s := p.steps[address]
	s.Creating = s.Creating || a == Create
	s.Updating = s.Updating || a == Update
	s.Deleting = s.Deleting || a == Delete
	p.steps[address] = s
}

// Finish records that a create, update or delete succeeded.
func (p *Progress) Finish(address string, a Action) {
	p.Start(address, a)
	s := p.steps[address]
	s.Created = s.Created || a == Create
	s.Updated = s.Updated || a == Update
	if a == Delete {
		s.Deleted++
	}
	p.steps[address] = s
}

// Began reports whether the apply may have changed anything.
func (p *Progress) Began() bool { return len(p.steps) > 0 || p.plan.opaque }

// Finished counts what succeeded, as Terraform's closing line does.
func (p *Progress) Finished() (added, changed, destroyed int) {
	for _, s := range p.steps {
		if s.Created {
			added++
		}
		if s.Updated {
			changed++
		}
		destroyed += s.Deleted
	}
	return added, changed, destroyed
}

// FailedUpdates returns the addresses whose update began and did not succeed.
func (p *Progress) FailedUpdates() []string {
	return slices.DeleteFunc(p.Addresses(), func(address string) bool {
		return !p.steps[address].Updating || p.steps[address].Updated
	})
}

// CheckCurrent fails unless now is before, the state that a saved plan was made from,
// or that state as the failed apply left it. accepted says that Terraform got
// past its own staleness check, which a backend's credential error comes before.
func (p *Progress) CheckCurrent(approved []Change, before, now *tfstate.State, accepted bool) error {
	was, is := cmp.Or(before, tfstate.Empty()), cmp.Or(now, tfstate.Empty())
	switch {
	case was.Lineage != "" && was.Lineage != is.Lineage:
		return errors.New("the saved plan is stale: it was made for another state")
	case was.Serial == is.Serial && (was.Lineage != "" || len(is.Objects()) == 0):
		return nil
	case !accepted || is.Serial < was.Serial:
		return fmt.Errorf("the saved plan is stale: it was made at serial %d, and the state is at %d",
			was.Serial, is.Serial)
	}
	// Terraform does not report the serial of an apply's last write, so the content is
	// checked instead: whatever the apply did not start on must be as the plan found it.
	leaving := map[string]bool{}
	for _, c := range approved {
		leaving[c.Address] = leaving[c.Address] || c.Deposed == "" && (c.Action == Forget || c.Action == Delete)
	}
	for _, o := range slices.Concat(was.Objects(), is.Objects()) {
		if _, touched := p.steps[o.Address()]; touched || o.Deposed() != "" {
			continue
		}
		old, held := was.Find(o.Address()), is.Find(o.Address())
		if held == nil && leaving[o.Address()] || held.SameValues(old) && held.Tainted() == old.Tainted() {
			continue
		}
		return fmt.Errorf("the saved plan is stale: something else has changed %s in the state", o.Address())
	}
	return nil
}
