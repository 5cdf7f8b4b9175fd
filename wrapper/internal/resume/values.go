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

// toWrite returns the addresses whose arguments the remainder will evaluate.
func (r *run) toWrite() []string {
	return r.changes.where(func(c change) bool { return !c.made() && !c.removes() })
}

// readsOf returns what the arguments and the provisioners of resources read. That includes what they get
// through a data source that is in none of the known ones, but for the credentials that such a read signs in with.
func (r *run) readsOf(known []*tfstate.Object, addresses ...string) (arguments, provisioners trace.Reads) {
	arguments, provisioners = r.inputs.Config.ResourceReads(addresses...)
	followed := map[string]bool{}
	for i := 0; i < len(arguments.Data); i++ {
		source := arguments.Data[i].Of
		if name := source.Names()[0]; !followed[name] {
			followed[name] = true
			if !slices.ContainsFunc(known, func(o *tfstate.Object) bool { return source.Has(o.Address()) }) {
				arguments.Add(r.inputs.Config.DataReads(notCredential, source))
			}
		}
	}
	return r.withTemplates(arguments), r.withTemplates(provisioners)
}

var (
	callsFile     = lazy.Regexp(`\b(file\w*|templatefile)\(`)
	callsVolatile = lazy.Regexp(`\b((plan)?timestamp|uuid|bcrypt)\(`)
)

// withTemplates adds what the templates among the files read. One that cannot be found may call anything.
func (r *run) withTemplates(reads trace.Reads) trace.Reads {
	for _, file := range reads.Files {
		if file.Template == "" {
			continue
		}
		text, err := os.ReadFile(r.pathOf(file))
		if callsFile().Match(text) {
			reads.Files = append(reads.Files, trace.File{Module: file.Module})
		}
		if err != nil || !file.Constant || callsVolatile().Match(text) {
			reads.Volatile = append(reads.Volatile, file.Template)
		}
	}
	return reads
}

func (r *run) pathOf(file trace.File) string {
	modules, _ := r.Terraform.Dir.Modules() // the configuration has been read through it
	return r.Terraform.Dir.Path(strings.ReplaceAll(file.Path, trace.ModuleDir, modules[file.Module]))
}

func notCredential(path ...string) bool { return !credentials.Named(path...) }

// readSources returns the data sources that the remainder does not read again.
func (r *run) readSources() []*tfstate.Object {
	if r.saved == nil {
		return r.Stored.DataSources()
	}
	return slices.Concat(r.Stored.DataSources(), r.Before.DataSources())
}

// checkVolatile stops if a value that is new in each run of Terraform has gone into one
// change, and would go into another or into an output.
func (r *run) checkVolatile() error {
	volatile := func(known []*tfstate.Object, addresses ...string) []string {
		arguments, provisioners := r.readsOf(known, addresses...)
		return slices.Concat(arguments.Volatile, provisioners.Volatile)
	}
	// A kept object is planned again, so it would itself get the second value.
	for _, address := range r.changes.with(kept) {
		if slices.Contains(volatile(r.readSources(), address), trace.Inline) {
			return r.stopTainted([]string{address}, "%s left a tainted object, and "+trace.Inline+" would now differ")
		}
	}
	written := r.changes.where(func(c change) bool { return (c.made() || c.status == kept) && !c.removes() })
	remaining := slices.Concat(volatile(r.readSources(), r.toWrite()...),
		r.withTemplates(r.inputs.Config.OutputReads()).Volatile)
	used := volatile(nil, written...)
	for _, source := range r.Stored.DataSources() {
		used = append(used, r.inputs.Config.DataReads(notCredential, trace.SetOf(source.Address())).Volatile...)
	}
	for _, name := range words.Distinct(used) {
		if name == trace.Inline || name == trace.PlanTime && r.saved != nil || !slices.Contains(remaining, name) {
			continue
		}
		written = slices.DeleteFunc(written, func(a string) bool { return !slices.Contains(volatile(nil, a), name) })
		stop := r.stop(written, "%s has been used, and what remains would get another value from it", name)
		if isEphemeral(name) {
			return stop.after(nil, "To give all one value, raise their write-only versions and")
		}
		return stop
	}
	return nil
}

// checkRenewed stops if a remaining change reads one of the credentials that have been renewed.
func (r *run) checkRenewed(data []dataAttribute, files []trace.File) error {
	renewedIn := func(addresses ...string) []string {
		arguments, provisioners := r.readsOf(r.readSources(), addresses...)
		// A provisioner may read a credential, since it stores nothing and needs a live one.
		return append(r.renewedIn(arguments, data, files),
			slices.DeleteFunc(r.renewedIn(provisioners, data, nil), func(n string) bool { return credentials.Named(n) })...)
	}
	names := renewedIn(r.toWrite()...)
	if len(names) == 0 {
		return nil
	}
	readers := slices.DeleteFunc(r.toWrite(), func(a string) bool { return !slices.Contains(renewedIn(a), names[0]) })
	return r.stop(readers, "what remains reads a renewed value itself (%s), so it would not be applied as approved",
		names[0])
}

// renewedIn names the renewed values among what is read.
func (r *run) renewedIn(reads trace.Reads, data []dataAttribute, files []trace.File) (names []string) {
	for _, name := range reads.Variables {
		if _, renewed := r.inputs.Renewed[name]; renewed {
			names = append(names, "var."+name)
		}
	}
	for _, read := range reads.Data {
		for _, a := range data {
			if read.Of.Has(a.source.Address()) && trace.Overlaps(read.Path, a.path) {
				names = append(names, a.String())
			}
		}
	}
	for _, file := range files {
		if slices.ContainsFunc(reads.Files, func(read trace.File) bool { return read.Path == file.Path }) {
			names = append(names, "a file")
		}
	}
	return names
}

// checkData stops if a new plan has built on data that has changed since the apply began, in a way that
// the remainder cannot take back by starting from the stored data. planned is that plan's state.
func (r *run) checkData(planned *tfstate.State, reads trace.Reads) error {
	// Terraform crashes on a module instance that its plan did not list.
	reads.Add(r.inputs.Config.ModuleKeyReads())
	for _, source := range planned.DataSources() {
		if r.Stored.Find(source.Address()) == nil {
			reads.Add(r.inputs.Config.DataReads(notCredential, trace.SetOf(source.Address())))
		}
	}
	for _, a := range attributesOf(r.Stored, reads.Data) {
		if a.differsIn(planned) {
			return r.stop(nil, "%s has changed since the apply began, and what remains depends on it", a.source.Address())
		}
	}
	return nil
}

// checkFiles stops if a change for which no plan holds the values reads a file that may have changed since the start.
func (r *run) checkFiles() error {
	addresses, outputs := r.changes.with(kept), trace.Reads{}
	if r.Command.PlanFile() == "" {
		addresses, outputs = r.toWrite(), r.withTemplates(r.inputs.Config.OutputReads())
	}
	arguments, provisioners := r.readsOf(r.readSources(), addresses...)
	for _, file := range slices.Concat(arguments.Files, provisioners.Files, outputs.Files) {
		if !file.Constant {
			return r.stop(nil, "what remains reads a file whose path is not a constant, "+
				"so tfmend cannot tell whether it has changed since the command started")
		}
		path := r.pathOf(file)
		if changedSince(path, r.Inputs.Started) {
			return r.stop(nil, "the file %s has changed since the command started, or is missing", path)
		}
	}
	return nil
}
