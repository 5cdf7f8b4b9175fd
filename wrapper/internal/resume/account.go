package resume

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"tfmend/internal/addr"
	"tfmend/internal/lazy"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/trace"
)

// refreshResult is what a refresh-only plan read.
type refreshResult struct {
	plan  *planfile.Plan
	state *tfstate.State
	// samples are the objects that it read only to confirm the account.
	samples []*tfstate.Object
	// unread are the targets that the plan did not get to, and failure is its error then.
	// Half-way through an apply, a local or a data source may fail for want of what is not made yet.
	unread  []string
	failure error
}

func (s refreshResult) missed(address string) bool { return slices.Contains(s.unread, address) }

// maxSamples, for each provider, allows for two that someone has deleted, and keeps the refresh short.
const maxSamples = 3

// providersAtWork returns the provider configurations that have work left on a server, each with one such address.
func providersAtWork(a *attempt) map[addr.Provider]string {
	providers := map[addr.Provider]string{}
	for _, address := range a.changes.where(func(c change) bool { return !c.done() }) {
		p, found := a.config.ProviderOf(address)
		if o := a.Stored.Find(address); !found && o != nil {
			p, found = providerOf(o), true
		}
		if found && !rules.WorksLocally(p.Type) {
			providers[p] = address
		}
	}
	return providers
}

func providerOf(o *tfstate.Object) addr.Provider {
	p, _, _ := addr.ParseProvider(o.Provider())
	return p
}

// providersOf returns the provider configurations of the objects, each once.
func providersOf(objects []*tfstate.Object) (providers []addr.Provider) {
	for _, o := range objects {
		if p := providerOf(o); !slices.Contains(providers, p) {
			providers = append(providers, p)
		}
	}
	return providers
}

func addressesOf(objects []*tfstate.Object) (addresses []string) {
	for _, o := range objects {
		addresses = append(addresses, o.Address())
	}
	return addresses
}

// chooseSamples picks the best objects for each provider with work left, apart from the unreachable
// ones. If new credentials find one as it was, they are for the same account or cluster.
func chooseSamples(a *attempt, unreachable []string) (samples []*tfstate.Object) {
	changing, atWork := a.changes.index(), providersAtWork(a)
	unfit := slices.Concat(unreachable, a.Restored)
	for _, c := range a.Changes {
		if c.MovedFrom != "" {
			unfit = append(unfit, c.MovedFrom)
		}
	}
	fit, rank := map[addr.Provider][]*tfstate.Object{}, map[*tfstate.Object]int{} // the lowest is the best
	for _, o := range a.Stored.Objects() {
		p := providerOf(o)
		c, listed := changing[objectKey{o.Address(), ""}]
		if atWork[p] == "" || o.Deposed() != "" || o.Tainted() || c.status != waiting && !c.made() ||
			slices.Contains(unfit, o.Address()) {
			continue
		}
		if fit[p] = append(fit[p], o); listed && c.status == waiting && c.Action != tfplan.Update {
			rank[o] = 4 // someone may have deleted it already
		} else if listed {
			rank[o] = 1
		}
		if len(o.UniqueIDs()) == 0 {
			rank[o] += 2 // a name is the same on every cluster
		}
	}
	for _, objects := range fit {
		slices.SortStableFunc(objects, func(x, y *tfstate.Object) int { return cmp.Compare(rank[x], rank[y]) })
		samples = append(samples, objects[:min(len(objects), maxSamples)]...)
	}
	return samples
}

// accountAttributes returns what data sources say of the account, host or region of the providers with work left.
func accountAttributes(a *attempt, base *tfstate.State) []dataAttribute {
	atWork, tokens := providersAtWork(a), credentialReads(a.config)
	reads := trace.ProviderReads(a.config, credentials.NamesDestination, slices.Collect(maps.Keys(atWork))...)
	// One text, such as a kubeconfig, may hold both the host and the token.
	attributes := slices.DeleteFunc(attributesOf(base, reads.Data), func(d dataAttribute) bool {
		return d.overlaps(tokens)
	})
	for _, source := range base.DataSources() {
		for _, name := range rules.TypeOf(source.Type()).Account {
			if atWork[providerOf(source)] != "" {
				attributes = append(attributes, dataAttribute{source, []string{name}})
			}
		}
	}
	return attributes
}

// checkAccount stops unless each provider with work left is in the account or cluster that the apply worked in.
func checkAccount(r runner, a *attempt, base *tfstate.State, seen refreshResult) error {
	named := map[addr.Provider]bool{}
	for _, d := range accountAttributes(a, base) {
		if d.differsIn(seen.state) {
			return elsewhere("%s is not what it was", d)
		}
		named[providerOf(d.source)] = named[providerOf(d.source)] || d.source.Type() == "aws_caller_identity"
	}
	// An object whose change was cut off may be gone, so it counts only if it is found.
	var gone []*tfstate.Object
	asked := seen.samples
	for _, address := range a.unsure() {
		switch was, now := a.Stored.Find(address), seen.state.Find(address); {
		case was != nil && now == nil && rules.MayHideRefusal(was.Type(), a.dir.Providers()):
			gone = append(gone, was)
		case was == nil || now == nil || seen.missed(address):
		case otherObject(was, now):
			return elsewhere("%s is another object than before", address)
		default:
			asked = append(asked, was)
		}
	}
	for _, o := range gone {
		if !slices.Contains(providersOf(asked), providerOf(o)) {
			s := stop(nil, "cannot tell whether %s is gone: its provider says the same if its token is refused",
				o.Address())
			s.then = "With working credentials"
			return s
		}
	}
	for p := range providersAtWork(a) {
		if err := confirm(r, p, asked, seen.state, named[p]); err != nil {
			return err
		}
	}
	return nil
}

// CheckAccount is for an apply that failed before its first change, and that is to be run again whole with
// nobody to see its plan. It refreshes everything, and never applies that. What else goes wrong, the apply reports.
func CheckAccount(job Job, stored *tfstate.State) (err error) {
	r := runner{Job: job}
	if r.inputs, err = job.Inputs.Renew(nil, job.Terraform.Env, job.Printed); err != nil {
		return err
	}
	var seen *tfstate.State
	var asked []*tfstate.Object
	if objects := stored.Objects(); len(objects) > 0 {
		path, read, err := r.plan("refresh.tfplan", r.scopeFlags().Without("destroy").With("refresh-only", "true"))
		if errors.Is(err, proc.ErrInterrupted) {
			return err
		}
		_, _, seen, err = openPlan(path)
		for _, o := range objects {
			// An object that -target or an error kept from being read is as it was, and proves nothing.
			if err == nil && o.Deposed() == "" && read[o.Address()] {
				asked = append(asked, o)
			}
		}
	}
	for _, p := range slices.Concat(r.inputs.Config.Providers(), providersOf(stored.Objects())) {
		if err := confirm(r, p, asked, seen, false); err != nil && !rules.WorksLocally(p.Type) {
			return advise(r, &attempt{}, err)
		}
	}
	return nil
}

// confirm checks one provider, by its settings and by its own among the objects that a refresh has read.
// named is set if a data source has named the same account as before.
func confirm(r runner, p addr.Provider, asked []*tfstate.Object, seen *tfstate.State, named bool) error {
	arguments, ownKeys := map[string]bool{}, false
	trace.ProviderReads(r.inputs.Config, func(path ...string) bool {
		arguments[path[len(path)-1]], ownKeys = true, ownKeys || credentials.Named(path...)
		return false
	}, p)
	// No object can vouch for these, since one such as an IAM role is the same in every region.
	if name := changedDestination(p.Type, arguments, r.Inputs.Env(), r.Printed); name != "" {
		return elsewhere("the refresh command has changed %s", name)
	}

	asked = slices.DeleteFunc(slices.Clone(asked), func(o *tfstate.Object) bool { return providerOf(o) != p })
	// Where some have a uid or an ARN, the others prove nothing.
	marked := slices.DeleteFunc(slices.Clone(asked), func(o *tfstate.Object) bool { return len(o.UniqueIDs()) == 0 })
	if len(marked) > 0 {
		asked = marked
	}
	found := slices.ContainsFunc(asked, func(o *tfstate.Object) bool {
		now := seen.SameObject(o)
		return now != nil && !otherObject(o, now)
	})
	// AWS takes its account from its credentials, and a kubeconfig holds the host beside the token.
	unknown := p.Type == "aws" && (ownKeys || !r.SameAWSAccount) ||
		rules.TalksToKubernetes(p.Type) && !arguments["host"] && r.Terraform.Env.Get("KUBE_HOST") == ""
	switch {
	case len(asked) > 0 && !found:
		return elsewhere("%s finds none of these as it was: %s", p, words.List(addressesOf(asked)))
	case !found && !named && r.Renewed && unknown:
		return stop(nil, "cannot confirm that the new credentials are for the same account or cluster: "+
			"%s has no resources yet, or none could be read", p)
	default:
		return nil
	}
}

// destination matches the end of an environment variable that tells a provider where to work.
var destination = lazy.Regexp(`(HOST|ADDR|ADDRESS|SERVER|_URL|PROJECT|SUBSCRIPTION_ID|TENANT_ID|REGION)$`)

// changedDestination returns such a variable of a provider if the refresh command has printed another value for it.
// One that was not set is no change if the block's own argument outranks it, or if another variable had that value.
func changedDestination(providerType string, arguments map[string]bool, before, printed config.Env) string {
	prefix, _, _ := strings.Cut(strings.ToUpper(providerType), "-")
	if rules.TalksToKubernetes(providerType) {
		prefix = "KUBE"
	} else if strings.HasPrefix(providerType, "az") {
		prefix = "ARM"
	}
	old := before.Only(prefix + "_").Map()
	for name, value := range printed.Only(prefix + "_").Map() {
		kind := destination().FindString(name)
		harmless := arguments[strings.ToLower(kind)] || slices.Contains(slices.Collect(maps.Values(old)), value)
		if kind != "" && value != old[name] && (old[name] != "" || !harmless) {
			return name
		}
	}
	return ""
}

// otherObject reports whether a server has given two objects of one name different ids.
func otherObject(was, now *tfstate.Object) bool {
	marks := now.UniqueIDs()
	for name, old := range was.UniqueIDs() {
		if marks[name] != "" && marks[name] != old {
			return true
		}
	}
	return false
}

func elsewhere(format string, args ...any) error {
	s := stop(nil, "the credentials may now be for somewhere else, such as another account or cluster: "+format, args...)
	s.then = "With the right credentials"
	return s
}
