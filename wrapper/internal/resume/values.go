package resume

import (
	"os"
	"slices"
	"strings"

	"tfmend/internal/lazy"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/trace"
)

// readsOf returns what the arguments and the provisioners of resources read. That includes what they get
// through a data source that is in none of the known ones, but for the credentials that such a read signs in with.
func readsOf(a *attempt, known []*tfstate.Object, addresses ...string) (arguments, provisioners trace.Reads) {
	arguments, provisioners = trace.ResourceReads(a.config, addresses...)
	followed := map[string]bool{}
	for i := 0; i < len(arguments.Data); i++ {
		source := arguments.Data[i].Of
		if name := source.Names()[0]; !followed[name] {
			followed[name] = true
			if !slices.ContainsFunc(known, func(o *tfstate.Object) bool { return source.Has(o.Address()) }) {
				arguments.Add(trace.DataReads(a.config, notCredential, source))
			}
		}
	}
	return withTemplates(a, arguments), withTemplates(a, provisioners)
}

var (
	callsFile     = lazy.Regexp(`\b(file\w*|templatefile)\(`)
	callsVolatile = lazy.Regexp(`\b((plan)?timestamp|uuid|bcrypt)\(`)
)

// withTemplates adds what the templates among the files read. One that cannot be found may call anything.
func withTemplates(a *attempt, reads trace.Reads) trace.Reads {
	for _, file := range reads.Files {
		if file.Template == "" {
			continue
		}
		text, err := os.ReadFile(pathOf(a, file))
		if callsFile().Match(text) {
			reads.Files = append(reads.Files, trace.File{Module: file.Module})
		}
		if err != nil || !file.Constant || callsVolatile().Match(text) {
			reads.Volatile = append(reads.Volatile, file.Template)
		}
	}
	return reads
}

func pathOf(a *attempt, file trace.File) string {
	modules, _ := a.dir.Modules() // the configuration has been read through it
	return a.dir.Path(strings.ReplaceAll(file.Path, trace.ModuleDir, modules[file.Module]))
}

func notCredential(path ...string) bool { return !credentials.Named(path...) }

// readSources returns the data sources that the remainder does not read again.
func readSources(a *attempt) []*tfstate.Object {
	if a.saved == nil {
		return a.Stored.DataSources()
	}
	return slices.Concat(a.Stored.DataSources(), a.Before.DataSources())
}

// checkVolatile stops if a value that is new in each run of Terraform has gone into one
// change, and would go into another or into an output.
func checkVolatile(a *attempt) error {
	volatile := func(known []*tfstate.Object, addresses ...string) []string {
		arguments, provisioners := readsOf(a, known, addresses...)
		return slices.Concat(arguments.Volatile, provisioners.Volatile)
	}
	// A kept object is planned again, so it would itself get the second value.
	for _, address := range a.changes.with(kept) {
		if slices.Contains(volatile(readSources(a), address), trace.Inline) {
			return stopTainted([]string{address}, "%s left a tainted object, and "+trace.Inline+" would now differ")
		}
	}
	written := a.changes.where(func(c change) bool { return (c.made() || c.status == kept) && !c.removes() })
	remaining := slices.Concat(volatile(readSources(a), a.changes.toWrite()...),
		withTemplates(a, trace.OutputReads(a.config)).Volatile)
	used := volatile(nil, written...)
	for _, source := range a.Stored.DataSources() {
		used = append(used, trace.DataReads(a.config, notCredential, trace.SetOf(source.Address())).Volatile...)
	}
	for _, name := range words.Distinct(used) {
		if name == trace.Inline || name == trace.PlanTime && a.saved != nil || !slices.Contains(remaining, name) {
			continue
		}
		users := slices.DeleteFunc(written, func(user string) bool { return !slices.Contains(volatile(nil, user), name) })
		s := stop(users, "%s has been used, and what remains would get another value from it", name)
		if isEphemeral(name) {
			s.then = "To give all one value, raise their write-only versions and"
		}
		return s
	}
	return nil
}

// checkRenewed stops if a remaining change reads one of the credentials that have been renewed.
func checkRenewed(a *attempt, renewed renewal) error {
	renewedIn := func(addresses ...string) []string {
		arguments, provisioners := readsOf(a, readSources(a), addresses...)
		// A provisioner may read a credential, since it stores nothing and needs a live one.
		provisioners.Files = nil
		return append(renewed.among(arguments),
			slices.DeleteFunc(renewed.among(provisioners), func(name string) bool { return credentials.Named(name) })...)
	}
	remaining := a.changes.toWrite()
	names := renewedIn(remaining...)
	if len(names) == 0 {
		return nil
	}
	readers := slices.DeleteFunc(remaining, func(user string) bool { return !slices.Contains(renewedIn(user), names[0]) })
	return stop(readers, "what remains reads a renewed value itself (%s), so it would not be applied as approved", names[0])
}

// checkData stops if a new plan has built on data that has changed since the apply began, in a way that
// the remainder cannot take back by starting from the stored data. planned is that plan's state.
func checkData(a *attempt, planned *tfstate.State, reads trace.Reads) error {
	// Terraform crashes on a module instance that its plan did not list.
	reads.Add(trace.ModuleKeyReads(a.config))
	for _, source := range planned.DataSources() {
		if a.Stored.Find(source.Address()) == nil {
			reads.Add(trace.DataReads(a.config, notCredential, trace.SetOf(source.Address())))
		}
	}
	for _, read := range attributesOf(a.Stored, reads.Data) {
		if read.differsIn(planned) {
			return stop(nil, "%s has changed since the apply began, and what remains depends on it", read.source.Address())
		}
	}
	return nil
}

// checkFiles stops if a change for which no plan holds the values reads a file that may have changed since the start.
func checkFiles(job Job, a *attempt) error {
	addresses, outputs := a.changes.with(kept), trace.Reads{}
	if job.Command.PlanFile() == "" {
		addresses, outputs = a.changes.toWrite(), withTemplates(a, trace.OutputReads(a.config))
	}
	arguments, provisioners := readsOf(a, readSources(a), addresses...)
	for _, file := range slices.Concat(arguments.Files, provisioners.Files, outputs.Files) {
		if !file.Constant {
			return stop(nil, "what remains reads a file whose path is not a constant, "+
				"so tfmend cannot tell whether it has changed since the command started")
		}
		path := pathOf(a, file)
		if changedSince(path, job.Inputs.Started) {
			return stop(nil, "the file %s has changed since the command started, or is missing", path)
		}
	}
	return nil
}

// checkRestored stops if a release that was put back in the state has no approved change. Its
// provider called it gone while the plan was made, so the plan lacks whatever was to become of it.
func checkRestored(a *attempt, base *tfstate.State) error {
	outstanding := a.changes.where(func(c change) bool { return !c.done() })
	left := slices.DeleteFunc(slices.Clone(a.Restored), func(address string) bool {
		return base.Find(address) == nil || a.Unrepaired.Find(address) != nil || slices.Contains(outstanding, address)
	})
	return stopFor(left, "resource", "the plan was made without %s that the provider had wrongly called gone", "")
}
