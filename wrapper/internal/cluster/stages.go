package cluster

import (
	"fmt"
	"slices"
	"sync"

	"tfmend/internal/shell"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/trace"
)

// Stage is one of the Terraform commands that together do what the user's could not.
type Stage struct {
	// What says what it does, to a person.
	What    string
	Command string
	Flags   config.Flags

	// notes name the objects that it destroys and that may hold data.
	notes []string
	// drains is set on the stage that empties a cluster.
	drains *drain
}

// drainStages returns the stages that empty the clusters which are going, once
// it has checked that they would delete nothing else.
func drainStages(r Request, s *survey) ([]Stage, error) {
	d, err := findDrain(s)
	if err != nil {
		return nil, fmt.Errorf("%w, so it is not drained; "+
			"destroy what is on it yourself, or set TFMEND_CLUSTER_CHANGE=stage", err)
	}
	if len(d.workloads) == 0 {
		return nil, nil
	}
	if narrowing := r.Command.Flags.Only("target", "target-file", "exclude", "exclude-file"); len(narrowing) > 0 {
		return nil, fmt.Errorf("a drain deletes everything on %s, and with -%s not all of it would come back; "+
			"leave that flag out",
			words.List(d.clusters), narrowing[0].Name)
	}
	if _, err := d.plan(r); err != nil {
		return nil, err
	}
	what := fmt.Sprintf("destroy what is on the old %s: %s", words.List(d.clusters), words.List(d.addresses()))
	return append(renewal(r, s, d.tokens), Stage{
		What: what, notes: d.storage(), drains: &d,
		Command: "destroy", Flags: slices.Concat(r.viewFlags(), d.flags(r)),
	}), nil
}

// destroyStages skips the refresh, in which a destroy plans every pending change.
func destroyStages(r Request, s *survey) []Stage {
	var tokens []string
	for _, p := range s.failing {
		tokens = append(tokens, tokenSources(s, p)...)
	}
	flags := r.ownFlags().Without("destroy", "refresh").With("refresh", "false")
	return append(renewal(r, s, words.Distinct(tokens)), Stage{What: "destroy", Command: "destroy", Flags: flags})
}

// renewal reads data sources again. A destroy without a refresh takes them from
// the state, where a token has usually expired long ago.
func renewal(r Request, s *survey, data []string) []Stage {
	if data = keepingTheirServers(r, s, data); len(data) == 0 {
		return nil
	}
	flags := slices.Concat(r.viewFlags(), r.commonFlags(), config.Flags{{Name: "refresh-only", Bare: true}})
	what := "read " + words.List(data) + " again, for current credentials"
	return []Stage{{What: what, Command: "apply", Flags: flags.With("target", data...)}}
}

// keepingTheirServers leaves out each data source that holds a server's address
// and, read with the new variables, might hold the next cluster's.
func keepingTheirServers(r Request, s *survey, data []string) []string {
	reread := sync.OnceValue(func() []*tfstate.Object {
		_, path, err := r.plan("renewal.tfplan", r.commonFlags().With("refresh-only", "true").With("target", data...))
		if err != nil {
			return nil
		}
		file, err := planfile.Open(path)
		if err != nil {
			return nil
		}
		planned, _ := file.State() // what cannot be checked is not read again
		return planned.Instances()
	})
	return slices.DeleteFunc(slices.Clone(data), func(address string) bool {
		stored := instanceAt(s.instances, address).Attribute("").Raw
		return len(servers(stored)) > 0 && !sameServers(stored, instanceAt(reread(), address).Attribute("").Raw)
	})
}

// clusterStage applies what the providers' settings come from, with its companions.
func clusterStage(r Request, s *survey) Stage {
	behind := s.behind(s.suspects...)
	companions := slices.DeleteFunc(slices.Clone(s.changes), func(c tfplan.Change) bool {
		return c.Deposed != "" || !slices.Contains(s.companions, c.Address) || behind.Has(c.Address)
	})
	pending := append(changesTo(behind, s.changes), companions...)
	flags := slices.Concat(r.viewFlags(), r.commonFlags("refresh", "replace")).With("target", addressesOf(pending)...)
	return Stage{What: "apply " + described(pending), Command: "apply", Flags: flags}
}

// lastStage is the user's command, with the replacements that are still pending.
func lastStage(r Request, s *survey) Stage {
	flags := r.ownFlags()
	if r.Command.Name == "import" || r.Command.Name == "refresh" {
		return Stage{Command: r.Command.Name, Flags: flags}
	}
	var replace []string
	for _, f := range flags.Only("replace") {
		replace = append(replace, f.Value)
	}
	replace = slices.DeleteFunc(words.Distinct(append(replace, s.triggered()...)), func(address string) bool {
		done := changesTo(trace.SetOf(address), s.changes)
		return slices.ContainsFunc(done, func(ch tfplan.Change) bool { return ch.Action != tfplan.Update })
	})
	what := "apply the rest"
	if len(replace) > 0 {
		what += ", replacing " + words.List(replace)
	}
	return Stage{What: what, Command: "apply", Flags: flags.Without("replace").With("replace", replace...)}
}

// maxTargetText keeps a command within the length at which a message is cut.
const maxTargetText = 4 << 10

// inBatches spreads a long list of targets over several commands.
func inBatches(flags config.Flags) []config.Flags {
	rest := flags.Without("target")
	batches, size := []config.Flags{slices.Clone(rest)}, 0
	for _, target := range flags.Only("target") {
		length := len(shell.Quote("-target=" + target.Value))
		if size += length; size > maxTargetText {
			batches, size = append(batches, slices.Clone(rest)), length
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], target)
	}
	return batches
}
