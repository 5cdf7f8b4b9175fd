package recovery

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/recovery/remainder"
	"tfmend/wrapper/internal/trace"
	"tfmend/wrapper/internal/workdir"
)

// outstandingWrites returns the addresses whose arguments the remainder will evaluate.
func (s standing) outstandingWrites() []string {
	return s.ledger.Where(func(i remainder.Item) bool {
		return i.Status != remainder.Finished && i.Action != rules.Delete && i.Action != rules.Forget
	})
}

// checkOneValue fails if an outstanding change would get another value than an
// unbroken apply gives it: one that was renewed, or one that is new in each run.
func (s standing) checkOneValue(data []part, files []string) error {
	outstanding := s.outstandingWrites()
	arguments, provisioners := s.readsOf(outstanding...)
	if what := s.renewedIn(arguments, data, files); len(what) > 0 {
		return readsRenewed(s, outstanding, data, files, what[0])
	}
	// A provisioner may read a renewed credential, since it stores nothing and needs a live
	// one. It may read no other renewed value.
	for _, what := range s.renewedIn(provisioners, data, nil) {
		if !credentials.Named(what) {
			return readsRenewed(s, outstanding, data, files, what)
		}
	}
	if split := s.split(func(r trace.Reads) []string { return r.Fleeting }); len(split) > 0 {
		return fmt.Errorf("%s feeds both finished and outstanding work, and would have two values; "+
			"plan again and review", split[0])
	}
	return nil
}

// readsOf returns what the arguments and the provisioners of resources read. That includes what they
// get through a data source that is yet to be read, but for the credentials that such a read signs in with.
func (s standing) readsOf(addresses ...string) (arguments, provisioners trace.Reads) {
	arguments, provisioners = s.config.ResourceReads(addresses...)
	known, followed := s.stored.DataSources(), map[string]bool{}
	if s.saved != nil {
		known = slices.Concat(known, s.attempt.Before.DataSources())
	}
	for i := 0; i < len(arguments.Data); i++ {
		source := arguments.Data[i].Of
		if name := source.Names()[0]; !followed[name] {
			followed[name] = true
			if !slices.ContainsFunc(known, func(o *rules.Object) bool { return source.Has(o.Address()) }) {
				arguments.Add(s.config.DataReads(notCredential, source))
			}
		}
	}
	return arguments, provisioners
}

func notCredential(path ...string) bool { return !credentials.Named(path...) }

// split returns the values that feed both finished work and what remains: an
// outstanding change or an output. pick chooses the kind of value.
func (s standing) split(pick func(trace.Reads) []string) []string {
	finished, ran := s.config.ResourceReads(s.ledger.Where(func(i remainder.Item) bool {
		return i.Status == remainder.Finished && i.Action != rules.Delete && i.Action != rules.Forget
	})...)
	done := slices.Concat(pick(finished), pick(ran))
	if len(done) == 0 {
		return nil
	}
	arguments, provisioners := s.readsOf(s.outstandingWrites()...)
	left := words.Distinct(slices.Concat(pick(arguments), pick(provisioners), pick(s.config.OutputReads())))
	return slices.DeleteFunc(left, func(name string) bool { return !slices.Contains(done, name) })
}

// laterClocks names the times, such as a local with timestamp(), that finished work has used and that will be later
// for what remains. They do not stop a resume, since tags often hold one and the next apply could do no better.
func (s standing) laterClocks() []string {
	clocks := s.split(func(r trace.Reads) []string { return r.Clocks })
	return slices.DeleteFunc(clocks, func(name string) bool { return name == trace.PlanTime && s.saved != nil })
}

// renewedIn names the renewed values among what is read.
func (s standing) renewedIn(reads trace.Reads, data []part, files []string) (names []string) {
	for _, name := range reads.Variables {
		if _, renewed := s.variables.Renewed[name]; renewed {
			names = append(names, "var."+name)
		}
	}
	for _, read := range reads.Data {
		for _, p := range data {
			if read.Of.Has(p.source.Address()) && trace.Overlaps(read.Path, p.path) {
				names = append(names, strings.Join(append([]string{p.source.Address()}, p.path...), "."))
			}
		}
	}
	if slices.ContainsFunc(reads.Files, func(file string) bool { return slices.Contains(files, file) }) {
		names = append(names, "a file")
	}
	return names
}

func readsRenewed(s standing, outstanding []string, data []part, files []string, what string) error {
	readers := slices.DeleteFunc(outstanding, func(address string) bool {
		arguments, provisioners := s.readsOf(address)
		renewed := append(s.renewedIn(arguments, data, files), s.renewedIn(provisioners, data, nil)...)
		return !slices.Contains(renewed, what)
	})
	return errors.New(words.About(readers,
		"it reads a renewed value itself ("+what+"), so it would not be applied as approved; plan again and review"))
}

// checkMovedData fails if a new plan has built on data that has moved on, in a way that the
// remainder cannot take back by starting from the stored data. planned is that plan's state.
func (s standing) checkMovedData(planned *rules.State) error {
	// Terraform crashes on a module instance that its plan did not list.
	reads := s.config.ModuleKeyReads()
	for _, source := range planned.DataSources() {
		if s.stored.Find(source.Address()) == nil {
			reads.Add(s.config.DataReads(notCredential, trace.SetOf(source.Address())))
		}
	}
	for _, p := range partsOf(s.stored.State, reads.Data) {
		if p.differsIn(planned) {
			return fmt.Errorf("%s has changed since the apply began, and a module's instances or another read "+
				"depend on it; plan again and review", p.source.Address())
		}
	}
	return nil
}

// checkFiles fails if a file that an outstanding change reads has been written since the command started.
// It knows only the paths that are constants, on their own or after a module's directory.
func (s standing) checkFiles(dir workdir.Dir, started time.Time) error {
	reads, _ := s.readsOf(s.outstandingWrites()...)
	modules, _ := dir.Modules() // the configuration has been read through it
	for _, name := range words.Distinct(reads.Files) {
		for _, module := range append(slices.Collect(maps.Values(modules)), "") {
			path := dir.Path(filepath.Join(module, name))
			info, err := os.Stat(path)
			if err == nil && info.Mode().IsRegular() &&
				info.ModTime().After(started) && info.ModTime().Before(time.Now()) {
				return fmt.Errorf("the file %s has changed since the command started, so nothing more was applied; "+
					"plan again and review", path)
			}
		}
	}
	return nil
}
