package resume

import (
	"slices"
	"strings"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/trace"
)

// classify gives each approved change its status. It stops if the output and the state disagree.
func classify(a *attempt) error {
	if slices.ContainsFunc(a.Errors, func(d rules.Diagnostic) bool {
		return strings.Contains(d.Summary+d.Detail, "more similar error")
	}) {
		return stop(nil, "-consolidate-errors has hidden some errors, and they may be of another kind")
	}
	was, is := deposedKeys(a.Before), deposedKeys(a.current())
	approved, verdicts := map[string]bool{}, map[string][]rules.Verdict{}
	for _, v := range a.Verdicts {
		verdicts[v.Address] = append(verdicts[v.Address], v)
	}
	var unclear []string
	for _, planned := range a.Changes {
		address := planned.Address
		if approved[address] = true; planned.Action == tfplan.NoOp {
			continue
		}
		c := change{
			Change: planned, Steps: a.Reported.Steps(address), object: a.current().Find(address),
			verdicts: verdicts[address], restored: slices.Contains(a.Restored, address),
		}
		before, agrees := a.Before.Find(address), true
		switch {
		case c.creates():
			c.deposing = slices.DeleteFunc(slices.Clone(is[address]), func(key string) bool {
				return slices.Contains(was[address], key)
			})
			c.status, agrees = statusOfCreate(c, before)
		case c.Updated:
			c.status, agrees = finished, c.object != nil
		case c.Updating:
			c.status = cutOff
		case c.removes():
			// The state decides, since the output does not tell deposed objects apart, and is silent on a forget.
			if c.Deposed == "" && c.object == nil || c.Deposed != "" && !slices.Contains(is[address], c.Deposed) {
				c.status = finished
			} else if c.Deleting {
				c.status = cutOff
			}
			c.maybeDeposed = c.Action == tfplan.Delete && len(was[address]) > 0
			agrees = before != nil || c.object != nil || c.Deleted > 0 || c.maybeDeposed ||
				a.Before.Find(c.MovedFrom) != nil
		}
		c.writeOnly = (c.Creating || c.Updating) && !c.made() && hasWriteOnly(a.config, address)
		if a.changes = append(a.changes, c); !agrees {
			unclear = append(unclear, address)
		}
	}
	unclear = append(unclear, slices.DeleteFunc(a.Reported.Addresses(), func(s string) bool { return approved[s] })...)
	return stopFor(unclear, "resource", "what Terraform printed of %s does not agree with the state", "")
}

// statusOfCreate also serves a replacement. It reports whether the state agrees with the steps that were printed.
func statusOfCreate(c change, before *tfstate.Object) (status, bool) {
	// An old object that was tainted already is still there if a create-before-destroy made nothing.
	stillOld := before.Tainted() && c.object.SameValues(before) && c.Deleted == 0 && len(c.deposing) == 0
	switch {
	case c.Created:
		return finished, c.object != nil && !c.object.Tainted()
	case c.Creating && c.object.Tainted() && !stillOld:
		return tainted, true
	case c.Action == tfplan.Create && c.object != nil && !c.restored:
		return waiting, false
	case c.Creating || c.Deleting || c.restored:
		return cutOff, true
	default:
		return waiting, true
	}
}

// hasWriteOnly reports whether a resource has a write-only argument. No other can take an ephemeral value.
func hasWriteOnly(conf *trace.Config, address string) bool {
	arguments, _ := trace.ResourceReads(conf, address)
	return trace.Sets(conf, address, func(path ...string) bool { return tfstate.NamesWriteOnly(path[len(path)-1]) }) ||
		slices.ContainsFunc(arguments.Volatile, isEphemeral) ||
		slices.ContainsFunc(arguments.Variables, func(name string) bool { return trace.Variables(conf)[name].Ephemeral })
}

func isEphemeral(name string) bool { return strings.Contains("."+name, ".ephemeral.") }
