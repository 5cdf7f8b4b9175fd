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
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/trace"
)

// samples are existing objects, by provider configuration. If new credentials find one
// as it was, they are for the same account or cluster.
type samples map[addr.Provider][]*tfstate.Object

// maxSamples, for each provider, allows for two that someone has deleted, and keeps the refresh short.
const maxSamples = 3

// providersAtWork returns the provider configurations that have work left on a server, each with one such address.
func (r *run) providersAtWork() map[addr.Provider]string {
	providers := map[addr.Provider]string{}
	for _, address := range r.changes.where(func(c change) bool { return !c.done() }) {
		p, found := r.inputs.Config.ProviderOf(address)
		if o := r.Stored.Find(address); !found && o != nil {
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

// chooseSamples picks the best objects for each provider with work left, apart from the unreachable ones.
func (r *run) chooseSamples(unreachable []string) samples {
	changing, atWork, unfit := r.changes.index(), r.providersAtWork(), slices.Concat(unreachable, r.Restored)
	for _, c := range r.Changes {
		if c.MovedFrom != "" {
			unfit = append(unfit, c.MovedFrom)
		}
	}
	all, rank := samples{}, map[*tfstate.Object]int{} // the lowest is the best
	for _, o := range r.Stored.Objects() {
		p := providerOf(o)
		c, listed := changing[objectKey{o.Address(), ""}]
		if atWork[p] == "" || o.Deposed() != "" || o.Tainted() || c.status != waiting && !c.made() ||
			slices.Contains(unfit, o.Address()) {
			continue
		}
		if all[p] = append(all[p], o); listed && c.status == waiting && c.Action != tfplan.Update {
			rank[o] = 4 // someone may have deleted it already
		} else if listed {
			rank[o] = 1
		}
		if len(o.UniqueIDs()) == 0 {
			rank[o] += 2 // a name is the same on every cluster
		}
	}
	for p, objects := range all {
		slices.SortStableFunc(objects, func(a, b *tfstate.Object) int { return cmp.Compare(rank[a], rank[b]) })
		all[p] = objects[:min(len(objects), maxSamples)]
	}
	return all
}

func (s samples) addresses() (addresses []string) {
	for _, o := range slices.Concat(slices.Collect(maps.Values(s))...) {
		addresses = append(addresses, o.Address())
	}
	return addresses
}

// without leaves some objects out, and with them any provider that has no others.
func (s samples) without(addresses []string) samples {
	rest := samples{}
	for p, objects := range s {
		for _, o := range objects {
			if !slices.Contains(addresses, o.Address()) {
				rest[p] = append(rest[p], o)
			}
		}
	}
	return rest
}

// accountAttributes returns what data sources say of the account, host or region of the providers with work left.
func (r *run) accountAttributes(base *tfstate.State) []dataAttribute {
	atWork, tokens := r.providersAtWork(), attributesOf(base, r.credentialReads().Data)
	reads := r.inputs.Config.ProviderReads(credentials.NamesDestination, slices.Collect(maps.Keys(atWork))...)
	// One text, such as a kubeconfig, may hold both the host and the token.
	attributes := slices.DeleteFunc(attributesOf(base, reads.Data), func(a dataAttribute) bool {
		return slices.ContainsFunc(tokens, func(t dataAttribute) bool {
			return t.source == a.source && trace.Overlaps(t.path, a.path)
		})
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
func (r *run) checkAccount(base *tfstate.State, seen refreshResult, asked samples) error {
	named := map[addr.Provider]bool{}
	for _, a := range r.accountAttributes(base) {
		if a.differsIn(seen.state) {
			return r.elsewhere("%s is not what it was", a)
		}
		named[providerOf(a.source)] = named[providerOf(a.source)] || a.source.Type() == "aws_caller_identity"
	}
	// An object whose change was cut off may be gone, so it counts only if it is found.
	var gone []*tfstate.Object
	for _, address := range r.unsure() {
		was, now := r.Stored.Find(address), seen.state.Find(address)
		if was != nil && now == nil && rules.MayHideRefusal(was.Type(), r.Terraform.Dir.Providers()) {
			gone = append(gone, was)
		}
		if was == nil || now == nil || seen.missed(address) {
			continue
		}
		if otherObject(was, now) {
			return r.elsewhere("%s is another object than before", address)
		}
		asked[providerOf(was)] = append(asked[providerOf(was)], was)
	}
	for _, o := range gone {
		if len(asked[providerOf(o)]) == 0 {
			return r.stop(nil, "cannot tell whether %s is gone: its provider says the same if its token is refused",
				o.Address()).after(nil, "With working credentials")
		}
	}
	for p := range r.providersAtWork() {
		if err := r.confirm(p, asked[p], seen.state, named[p]); err != nil {
			return err
		}
	}
	return nil
}

// CheckAccount is for an apply that failed before its first change, and that is to be run again whole with
// nobody to see its plan. It refreshes everything, and never applies that. What else goes wrong, the apply reports.
func CheckAccount(job Job, stored *tfstate.State) (err error) {
	r, asked := &run{Job: job}, samples{}
	if r.inputs, err = r.Inputs.Renew(nil, r.Terraform.Env, r.Printed); err != nil {
		return err
	}
	var seen *tfstate.State
	if len(stored.Objects()) > 0 {
		path, read, err := r.plan("refresh.tfplan", r.scopeFlags().Without("destroy").With("refresh-only", "true"))
		if errors.Is(err, proc.ErrInterrupted) {
			return err
		}
		// An object that -target or an error kept from being read is as it was, and proves nothing.
		_, _, seen, err = openPlan(path)
		for _, o := range stored.Objects() {
			if err == nil && o.Deposed() == "" && read[o.Address()] {
				asked[providerOf(o)] = append(asked[providerOf(o)], o)
			}
		}
	}
	providers := r.inputs.Config.Providers()
	for _, o := range stored.Objects() {
		if !slices.Contains(providers, providerOf(o)) {
			providers = append(providers, providerOf(o))
		}
	}
	for _, p := range providers {
		if err := r.confirm(p, asked[p], seen, false); err != nil && !rules.WorksLocally(p.Type) {
			return err
		}
	}
	return nil
}

// confirm checks one provider, by its settings and by the objects that a refresh has read.
// named is set if a data source has named the same account as before.
func (r *run) confirm(p addr.Provider, asked []*tfstate.Object, seen *tfstate.State, named bool) error {
	arguments, ownKeys := map[string]bool{}, false
	r.inputs.Config.ProviderReads(func(path ...string) bool {
		arguments[path[len(path)-1]], ownKeys = true, ownKeys || credentials.Named(path...)
		return false
	}, p)
	// No object can vouch for these, since one such as an IAM role is the same in every region.
	if name := changedDestination(p.Type, arguments, r.Inputs.Env(), r.Printed); name != "" {
		return r.elsewhere("the refresh command has changed %s", name)
	}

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
		return r.elsewhere("%s finds none of these as it was: %s", p, words.List(samples{p: asked}.addresses()))
	case !found && !named && r.Renewed && unknown:
		return r.stop(nil, "cannot confirm that the new credentials are for the same account or cluster: "+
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

func (r *run) elsewhere(format string, args ...any) error {
	return r.stop(nil, "the credentials may now be for somewhere else, such as another account or cluster: "+format,
		args...).after(nil, "With the right credentials")
}
