package cluster

import (
	"cmp"
	"slices"

	"tfmend/internal/addr"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/trace"
)

// survey is what is known of a run's clusters. Its methods do no I/O.
type survey struct {
	config    *trace.Config
	instances []*tfstate.Object
	// failing are the providers that reported an error. suspects adds those whose
	// cluster changes too, but whose resources were not reached.
	failing, suspects []addr.Provider
	// changes is the plan of what is behind the suspects, and all that it needs.
	changes []tfplan.Change
	// companions are what goes along with a cluster, such as its node groups.
	companions []string
}

// providers lists the provider blocks that talk to a Kubernetes API.
func (s *survey) providers() []addr.Provider {
	return slices.DeleteFunc(s.config.Providers(), func(p addr.Provider) bool {
		return !rules.TalksToKubernetes(p.Type)
	})
}

// providerOf returns the provider of a resource, or the one that an address names. The configuration
// outranks the state, as it does for Terraform.
func (s *survey) providerOf(address string) (addr.Provider, bool) {
	if p, ok := s.config.ProviderOf(address); ok {
		return p, true
	}
	p, _, ok := addr.ParseProvider(cmp.Or(instanceAt(s.instances, address).Provider(), address))
	return p, ok
}

// runsOn reports whether a resource belongs to one of these providers.
func (s *survey) runsOn(address string, providers ...addr.Provider) bool {
	p, _ := s.providerOf(address)
	return slices.Contains(providers, p)
}

// blamed returns the providers that an error may have come from. The error of a
// resource that is no longer in the configuration has no address.
func (s *survey) blamed(v rules.Verdict) []addr.Provider {
	if p, ok := s.providerOf(v.Address); ok {
		return []addr.Provider{p}
	}
	return s.providers()
}

func (s *survey) findFailing(verdicts []rules.Verdict) {
	for _, v := range verdicts {
		for _, p := range s.blamed(v) {
			if v.Asks(rules.Staging) && !slices.Contains(s.failing, p) {
				s.failing = append(s.failing, p)
			}
		}
	}
	s.suspects = s.failing
}

func (s *survey) behind(providers ...addr.Provider) (resources trace.Set) {
	for _, p := range providers {
		more, _ := trace.ProviderDependencies(s.config, p)
		resources = append(resources, more...)
	}
	return resources
}

// candidates returns the addresses to plan, to learn what is pending. printed is
// the plan that the failed run got as far as printing, or nil. It is within the
// user's -target, so any provider's changes can be taken from it.
func (s *survey) candidates(printed *tfplan.Plan) []string {
	behind := s.behind(s.failing...)
	if printed == nil {
		return words.Distinct(append(behind.Names(), s.stored(behind)...))
	}
	s.suspects = slices.Concat(s.failing, s.providers())
	if len(changesTo(behind, printed.Changes)) == 0 {
		return nil
	}
	return addressesOf(changesTo(s.behind(s.suspects...), printed.Changes))
}

// findCompanions looks for what Terraform must destroy before a cluster. -target
// would leave it out, and a cloud may not delete a cluster that has nodes.
func (s *survey) findCompanions(printed []tfplan.Change, targets []string) {
	providers, clusters := s.providers(), going(printed, targets)
	inside := func(address string) bool { return s.runsOn(address, providers...) }
	for _, i := range s.instances {
		if does(printed, i.Address(), tfplan.Replace, tfplan.Delete) && slices.ContainsFunc(clusters, i.DependsOn) &&
			!inside(i.Address()) && !slices.ContainsFunc(i.Dependencies(), inside) {
			s.companions = append(s.companions, i.Address())
		}
	}
}

// pending returns the changes that leave these providers' settings unknown.
func (s *survey) pending(providers ...addr.Provider) []tfplan.Change {
	return changesTo(s.behind(providers...), s.changes)
}

// stored returns the instances of a set that are in the state.
func (s *survey) stored(set trace.Set) (addresses []string) {
	for _, i := range s.instances {
		if set.Has(i.Address()) {
			addresses = append(addresses, i.Address())
		}
	}
	return words.Distinct(addresses)
}

// triggered returns what replace_triggered_by would replace along with the changes. Once
// those changes are applied by themselves, Terraform no longer plans these replacements.
func (s *survey) triggered() (addresses []string) {
	for _, i := range s.instances {
		if slices.ContainsFunc(trace.Triggers(s.config, i.Address()), func(t trace.Trigger) bool {
			return slices.ContainsFunc(changesTo(t.On, s.changes), func(c tfplan.Change) bool {
				return c.Triggers(t.Path)
			})
		}) {
			addresses = append(addresses, i.Address())
		}
	}
	return addresses
}

func changesTo(set trace.Set, changes []tfplan.Change) []tfplan.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c tfplan.Change) bool {
		return c.Action == tfplan.NoOp || c.Deposed != "" || !set.Has(c.Address)
	})
}

// does reports whether the changes take one of these actions on an instance.
func does(changes []tfplan.Change, address string, actions ...tfplan.Action) bool {
	return slices.ContainsFunc(changes, func(c tfplan.Change) bool {
		return c.Address == address && c.Deposed == "" && slices.Contains(actions, c.Action)
	})
}

// going returns those of the instances that the changes replace or delete.
func going(changes []tfplan.Change, addresses []string) []string {
	return slices.DeleteFunc(words.Distinct(addresses), func(a string) bool {
		return !does(changes, a, tfplan.Replace, tfplan.Delete)
	})
}

func addressesOf(changes []tfplan.Change) (addresses []string) {
	for _, c := range changes {
		addresses = append(addresses, c.Address)
	}
	return words.Distinct(addresses)
}

// instanceAt returns an empty instance if there is none at the address.
func instanceAt(instances []*tfstate.Object, address string) *tfstate.Object {
	if i := slices.IndexFunc(instances, func(i *tfstate.Object) bool { return i.Address() == address }); i >= 0 {
		return instances[i]
	}
	return nil
}
