package resume

import (
	"cmp"
	"slices"
	"strings"

	"tfmend/internal/addr"
	"tfmend/rules"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/trace"
)

// decideTainted keeps or replaces each object that the apply left tainted, and stops for any
// that allows neither. An empty plan does not prove that a create ran to its end, so the type decides.
func decideTainted(job Job, a *attempt) error {
	reason := "; to have tfmend decide, list its type in keep_tainted or replace_tainted"
	for i, c := range a.changes {
		if c.status != tainted {
			continue
		}
		typ := addr.Type(c.Address)
		t, unusual := job.Rules.Type(typ), unusualBlock(a.config, c)
		switch {
		// The create is whole, and only a wait after it has failed.
		case asks(c.verdicts, rules.Untaint) && !trace.HasProvisioner(a.config, c.Address):
			a.changes[i].status = kept
		// These exist only to run a provisioner, and a team's rule has asked for that to run again.
		case (typ == "terraform_data" || typ == "null_resource") && c.failedByItself():
			if job.Command.PlanFile() == "" || t.HoldsNoData {
				a.changes[i].status = replaced
			}
		case unusual != "":
			reason = "; tfmend neither keeps nor replaces a resource with " + unusual
		case t.Keep && !c.failedByItself() && asks(a.Verdicts, rules.Recheck):
			a.changes[i].status = kept
		case t.Replaces(c.object.Attribute("").Raw):
			a.changes[i].status = replaced
		case t.Keep || t.HoldsNoData:
			reason = "" // its type is listed already
		}
	}
	return stopTainted(a.changes.with(tainted), "%s did not finish, and left a tainted object that may hold data"+reason)
}

// unusualBlock names what in a create's block would make a second plan of it differ from the first, if anything.
func unusualBlock(conf *trace.Config, c change) string {
	switch {
	case trace.Sets(conf, c.Address, func(path ...string) bool {
		return path[0] == "lifecycle" && len(path) == 2 && !strings.HasSuffix(path[1], "condition")
	}):
		return "a lifecycle setting"
	case c.object.CreatesFirst():
		return "an inherited create_before_destroy"
	case trace.Sets(conf, c.Address, func(path ...string) bool { return path[0] == "provisioner" }):
		return "a provisioner"
	case c.writeOnly:
		return "a write-only argument"
	default:
		return ""
	}
}

// checkUnstored stops if a create that stored nothing may have made its object, or if a finished one
// stored only a part. Sending the first again would make a second object, if its name is generated.
func checkUnstored(r runner, a *attempt) error {
	var unknown, importable, partial []string
	var installs []error
	then := ""
	for _, c := range a.changes {
		switch typ := addr.Type(c.Address); {
		case c.Created && rules.TypeOf(typ).HalfRead(c.object.Attribute("").Raw):
			partial = append(partial, c.Address)
		case c.status != cutOff || !c.Creating || madeNothing(a, c.Address):
		case typ == helmRelease && c.restored: // the refresh will show it
		case typ == helmRelease:
			installs = append(installs, stopInstalling(r, a, c.Address))
		case c.object != nil: // under create_before_destroy the old object still has the address
			unknown, then = append(unknown, c.Address), "Delete any new object of a replacement, and then"
		default:
			unknown, importable = append(unknown, c.Address), append(importable, c.Address)
		}
	}
	return merge(
		merge(installs...),
		stopFor(unknown, "create", "%s may have made an object that is not in the state, "+
			"and another apply would make a second one", then, forEach(r, importable, "If it exists", "import", "ID")...),
		stopFor(partial, "create", "%s ended without reading all of its object, "+
			"so other resources may get empty values until a refresh", ""))
}

// madeNothing reports whether a create that stored nothing can be sent again.
func madeNothing(a *attempt, address string) bool {
	provider, _, _ := strings.Cut(addr.Type(address), "_")
	// A cluster refuses a second object of the same name.
	fixedName := (provider == "kubernetes" || provider == "kubectl") &&
		!trace.Sets(a.config, address, func(path ...string) bool { return path[len(path)-1] == "generate_name" })
	return fixedName || rules.WorksLocally(provider) || rules.MadeNothing(a.Errors, address)
}

// stopInstalling is for a release that was cut off in its install. Only a plan knows its name.
func stopInstalling(r runner, a *attempt, address string) Stop {
	plan := a.saved
	if plan == nil {
		plan, _ = planOnly(r, a, address) // without it, the commands have placeholders
	}
	entry := plan.Find(address)
	name, namespace := entry.Planned("name"), entry.Planned("namespace")
	id := cmp.Or(namespace, "NAMESPACE") + "/" + cmp.Or(name, "RELEASE")
	s := stop([]string{address}, "a Helm install was cut off, and may have left its release pending")
	s.next = append([]option{
		{"To see", helmCommand("status", name, namespace)},
		{"If it is pending or failed", helmCommand("uninstall", name, namespace)},
	}, forEach(r, s.addresses, "If it is deployed", "import", id)...)
	return s
}

// planOnly plans some resources from the stored state, only to read their entries.
// An error may come beside a plan, since Terraform saves as much as it has planned.
func planOnly(r runner, a *attempt, addresses ...string) (*planfile.Plan, error) {
	flags := r.Command.Flags.OfAnyOperation().With("refresh", "false")
	path, _, failure := r.plan("new.tfplan", flags.With("target", slices.Concat(addresses, a.pendingMoves())...))
	file, err := planfile.Open(path)
	if err != nil {
		return nil, cmp.Or(failure, err)
	}
	plan, err := file.Plan()
	return plan, cmp.Or(failure, err)
}
