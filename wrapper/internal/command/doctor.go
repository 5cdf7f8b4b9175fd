package command

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tfmend/installer"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/repair"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// A checkup is what doctor finds. It goes into bug reports, so nothing in it
// may be a secret. Each part is filled in whatever became of those before it.
type checkup struct {
	Tfmend    buildInfo   `json:"tfmend"`
	Terraform *binaryInfo `json:"terraform"`
	Path      []pathEntry `json:"path"`
	Settings  []setting   `json:"settings"`
	TeamFile  string      `json:"team_file"`
	Skip      []string    `json:"skip"`
	State     string      `json:"state"`
	// Credentials are those in the environment that say when they run out.
	Credentials []expiry `json:"credentials"`
	// Protection has the backend first, and then each provider.
	Protection []protection `json:"protection"`
	// Damage is what `mend state` would repair.
	Damage []rules.Edit `json:"damage"`
	// Notes are worth knowing. Problems make some command fail.
	Notes    []string `json:"notes"`
	Problems []string `json:"problems"`
}

type pathEntry struct {
	Path    string `json:"path"`
	Version string `json:"version"`
	Tfmend  bool   `json:"tfmend"`
}

func (c *checkup) note(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

func (c *checkup) problem(format string, args ...any) {
	c.Problems = append(c.Problems, fmt.Sprintf(format, args...))
}

func runDoctor(s Setup, args arguments) error {
	// An empty list is [] in JSON, where a nil one would be null.
	c := &checkup{
		Tfmend: s.build(), Settings: settingsIn(s.Env),
		Path: []pathEntry{}, Skip: []string{}, Protection: []protection{}, Damage: []rules.Edit{},
		Notes: []string{}, Problems: []string{},
	}
	for _, err := range s.BadSettings {
		c.problem("%v", err)
	}
	c.Problems = append(c.Problems, config.Misspelt(s.Env)...)
	if _, err := installer.New(installer.Config{Mirror: s.Installer.Mirror}); err != nil {
		// The error quotes the value, in which any part may be the secret.
		c.problem("TFMEND_MIRROR must be an http or https URL with no query, and with any credentials percent-encoded")
		s.Installer.Mirror = ""
	}
	c.examineCredentials(s, args.refresh)
	set := c.examineRules(s)
	tf := c.examineTerraform(s)
	c.Notes = append(c.Notes, rules.ProviderFaults(s.Dir.Providers())...)
	c.examineBackend(s, set, tf)

	if err := s.print(args, c, c.lines()...); err != nil {
		return err
	}
	if len(c.Problems) > 0 {
		return errors.New("the check found problems")
	}
	return nil
}

// examineRules returns the rules with none skipped, since damage is worth knowing of even where its rule is off.
func (c *checkup) examineRules(s Setup) rules.Set {
	conf, err := config.LoadFile(s.Dir.Root, s.Skip)
	if err != nil {
		c.problem("%v", err)
	}
	c.TeamFile, c.Skip = conf.Path, append(c.Skip, conf.Skip...)
	conf.Skip = nil
	return conf.Set
}

func (c *checkup) examineTerraform(s Setup) (tf installer.Terraform) {
	in, err := installer.New(s.Installer)
	if err == nil {
		tf, err = in.Describe(context.Background(), s.Dir.Root)
	}
	switch {
	case errors.Is(err, installer.ErrNotInstalled):
		c.note("%v", err)
	case err != nil:
		c.problem("%v", err)
	default:
		c.Terraform = chosen(tf)
	}

	if in == nil {
		in, _ = installer.New(installer.Config{Home: s.Installer.Home}) // any path is valid
	}
	for _, found := range in.OnPath() {
		c.Path = append(c.Path, pathEntry{found.Path, found.Version, found.Self})
	}
	if len(c.Path) == 0 || !c.Path[0].Tfmend {
		c.note("tfmend is not the first terraform on PATH, so scripts and other programs run without it; " +
			"see `tfmend mend link -help`")
	}
	return tf
}

func (c *checkup) examineBackend(s Setup, set rules.Set, tf installer.Terraform) {
	if s.Dir.ErroredState() != nil {
		c.problem("%s is left from a run that could not save its state; run `%s` before you apply",
			config.ErroredFile, s.Dir.CommandLine("mend", "rescue"))
	}
	store := repair.Open(s.Connect(func(context.Context) (installer.Terraform, error) {
		if c.Terraform == nil {
			return tf, errNoTerraform
		}
		return tf, nil
	}), nil, s.Scratch)
	if err := store.Unlocated; err != nil {
		c.problem("cannot tell where the state is: %v", err)
		return
	}
	// Until init has recorded the configuration's backend, the state that tfmend would find is the wrong one.
	if declared := declaredBackend(s.Dir); declared.name != "" && declared.name != store.Backend {
		c.State = "the " + declared.name + " backend, which is not initialised"
		c.problem("the configuration has the %s backend, but this directory is not initialised for it; run `%s`",
			declared.name, s.Dir.CommandLine("init"))
		c.examineProtection(s, declared, "")
		return
	}
	c.examineProtection(s, recordedBackend(store.Backend, store.Config), store.Config)
	c.examineState(s, set, store)
}

func (c *checkup) examineState(s Setup, set rules.Set, store *state.Store) {
	c.State = store.String()
	if store.Hosted() {
		c.note("the state was not checked: tfmend only explains the errors of runs that execute remotely")
		return
	}

	snap, err := store.Read()
	pull, pullFailed := errors.AsType[tfcli.Failure](err)
	blank, _ := store.Blank()
	switch {
	case errors.Is(err, errNoTerraform):
		c.note("the state was not checked: %v", errNoTerraform)
	case pullFailed:
		// A backend's own words may quote its address, with a token in it.
		verdicts := set.ClassifyAll(pull.Errors)
		advice := fmt.Sprintf("run `%s` to see why", s.Dir.CommandLine("state", "pull"))
		if i := slices.IndexFunc(verdicts, func(v rules.Verdict) bool { return v.Advice != "" }); i >= 0 {
			advice = verdicts[i].Advice
		}
		c.problem("cannot read the state: %s", advice)
	case err != nil:
		c.problem("cannot read %v", err)
	case blank:
		c.problem("%s is empty, so Terraform takes it that nothing exists yet%s", store.Path, store.BackupHint())
	case snap.State == nil:
		c.note("there is no state yet")
	default:
		edits, _ := repair.FindDamage(store, snap, set, nil)
		if c.Damage = append(c.Damage, edits...); len(c.Damage) > 0 {
			c.problem("the state is damaged; `%s` repairs it", s.Dir.CommandLine("mend", "state"))
		}
	}
}

var errNoTerraform = errors.New("reading it takes a Terraform")
