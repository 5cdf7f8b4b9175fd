package resume

import (
	"cmp"
	"slices"
	"strings"

	"tfmend/internal/addr"
	"tfmend/internal/shell"
	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/planfile"
)

// decideTainted keeps or replaces each object that the apply left tainted, and stops for any
// that allows neither. An empty plan does not prove that a create ran to its end, so the type decides.
func (r *run) decideTainted() error {
	reason := "; to have tfmend decide, list its type in keep_tainted or replace_tainted"
	for i, c := range r.changes {
		if c.status != tainted {
			continue
		}
		o, t := r.current().Find(c.Address), r.Rules.Type(addr.Type(c.Address))
		unusual, byItself := r.unusualBlock(o), r.failedWith(c.Address, ownFailure)
		switch {
		// The create is whole, and only a wait after it has failed.
		case r.failedWith(c.Address, asks(rules.Untaint)) && !r.inputs.Config.HasProvisioner(c.Address):
			r.changes[i].status = kept
		// These exist only to run a provisioner, and a team's rule has asked for that to run again.
		case (o.Type() == "terraform_data" || o.Type() == "null_resource") && byItself:
			if r.Command.PlanFile() == "" || t.HoldsNoData {
				r.changes[i].status = replaced
			}
		case unusual != "":
			reason = "; tfmend neither keeps nor replaces a resource with " + unusual
		case t.Keep && !byItself && slices.ContainsFunc(r.Verdicts, asks(rules.Recheck)):
			r.changes[i].status = kept
		case t.Replaces(o.Attribute("").Raw):
			r.changes[i].status = replaced
		case t.Keep || t.HoldsNoData:
			reason = "" // its type is listed already
		}
	}
	if left := r.changes.with(tainted); len(left) > 0 {
		return r.stopTainted(left, "%s did not finish, and left a tainted object that may hold data"+reason)
	}
	return nil
}

// stopTainted offers to keep tainted objects, or to replace them. cause has a verb for their number.
func (r *run) stopTainted(addresses []string, cause string) Stop {
	return r.stop(addresses, cause, count(addresses, "create")).after(nil, "Then, or to replace it")
}

// unusualBlock names what in an object's block would make a second plan of it differ from its create, if anything.
func (r *run) unusualBlock(o *tfstate.Object) string {
	sets := func(pick func(path ...string) bool) bool { return r.inputs.Config.Sets(o.Address(), pick) }
	switch {
	case sets(func(path ...string) bool {
		return path[0] == "lifecycle" && len(path) == 2 && !strings.HasSuffix(path[1], "condition")
	}):
		return "a lifecycle setting"
	case o.CreatesFirst():
		return "an inherited create_before_destroy"
	case sets(func(path ...string) bool { return path[0] == "provisioner" }):
		return "a provisioner"
	case r.hasWriteOnly(o.Address()):
		return "a write-only argument"
	default:
		return ""
	}
}

// hasWriteOnly reports whether a resource has a write-only argument. No other can take an ephemeral value.
func (r *run) hasWriteOnly(address string) bool {
	arguments, _ := r.inputs.Config.ResourceReads(address)
	return r.inputs.Config.Sets(address, func(path ...string) bool { return tfstate.NamesWriteOnly(path[len(path)-1]) }) ||
		slices.ContainsFunc(arguments.Volatile, isEphemeral) ||
		slices.ContainsFunc(arguments.Variables, func(name string) bool {
			return r.inputs.Config.Variables()[name].Ephemeral
		})
}

func isEphemeral(name string) bool { return strings.Contains("."+name, ".ephemeral.") }

// checkUnstored stops if a create that stored nothing may have made its object, or if a finished one
// stored only a part. Sending the first again would make a second object, if its name is generated.
func (r *run) checkUnstored() error {
	var unknown, partial []string
	var stops []error
	for _, c := range r.changes {
		switch typ := addr.Type(c.Address); {
		case c.Created && rules.TypeOf(typ).HalfRead(r.current().Find(c.Address).Attribute("").Raw):
			partial = append(partial, c.Address)
		case c.status != cutOff || !c.Creating || r.madeNothing(c.Address):
		case slices.Contains(r.Restored, c.Address) && typ == helmRelease: // the refresh will show it
		case typ == helmRelease:
			stops = append(stops, r.stopInstalling(c.Address))
		default:
			unknown = append(unknown, c.Address)
		}
	}
	if len(unknown) > 0 {
		// Under create_before_destroy the old object still has the address, so the new one cannot be imported.
		free := slices.DeleteFunc(slices.Clone(unknown), func(address string) bool { return r.current().Find(address) != nil })
		then := "Then"
		if len(free) < len(unknown) {
			then = "Delete any new object of a replacement, and then"
		}
		stops = append(stops, r.stop(unknown, "%s may have made an object that is not in the state, "+
			"and another apply would make a second one", count(unknown, "create")).
			after(r.forEach(free, "If it exists", "import", r.variables(), "ID"), then))
	}
	if len(partial) > 0 {
		stops = append(stops, r.stop(partial, "%s ended without reading all of its object, "+
			"so other resources may get empty values until a refresh", count(partial, "create")))
	}
	return merge(stops...)
}

// madeNothing reports whether a create that stored nothing can be sent again.
func (r *run) madeNothing(address string) bool {
	provider, _, _ := strings.Cut(addr.Type(address), "_")
	// A cluster refuses a second object of the same name.
	fixedName := (provider == "kubernetes" || provider == "kubectl") && !r.inputs.Config.Sets(address,
		func(path ...string) bool { return path[len(path)-1] == "generate_name" })
	return fixedName || rules.WorksLocally(provider) || rules.MadeNothing(r.Errors, address)
}

const helmRelease = "helm_release"

// stopInstalling is for a release that was cut off in its install. Only a plan knows its name.
func (r *run) stopInstalling(address string) Stop {
	plan := r.saved
	if plan == nil {
		flags := r.Command.Flags.OfAnyOperation().With("refresh", "false").With("target", address)
		path, _, _ := r.plan("new.tfplan", flags) // without it, the commands have placeholders
		if file, err := planfile.Open(path); err == nil {
			plan, _ = file.Plan()
		}
	}
	var name, namespace string
	for _, entry := range cmp.Or(plan, &planfile.Plan{}).Changes {
		if entry.Address == address && entry.Deposed == "" {
			name, namespace = entry.Planned("name"), entry.Planned("namespace")
		}
	}
	id := cmp.Or(namespace, "NAMESPACE") + "/" + cmp.Or(name, "RELEASE")
	return r.stop([]string{address}, "a Helm install was cut off, and may have left its release pending").
		after(append([]Option{
			{"To see", helmCommand("status", name, namespace)},
			{"If it is pending or failed", helmCommand("uninstall", name, namespace)},
		}, r.forEach([]string{address}, "If it is deployed", "import", r.variables(), id)...), "Then")
}

func helmCommand(subcommand, release, namespace string) string {
	return "helm " + subcommand + " " +
		shell.Quote(cmp.Or(release, "RELEASE"), "--namespace", cmp.Or(namespace, "NAMESPACE"))
}
