package wrapper

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tfmend/installer"
	"tfmend/rules"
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
	// Damage is what `mend state` would mend.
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

func (r *run) mendDoctor(args mendArgs) error {
	// An empty list is [] in JSON, where a nil one would be null.
	c := &checkup{
		Tfmend: r.build(), Settings: settingsIn(r.env),
		Path: []pathEntry{}, Skip: []string{}, Damage: []rules.Edit{}, Notes: []string{}, Problems: []string{},
	}
	r.examineSettings(c)
	r.examineTerraform(c)
	c.Notes = append(c.Notes, r.providerFaults()...)
	r.examineState(c)

	if err := r.report(args, c, c.lines()...); err != nil {
		return err
	}
	if len(c.Problems) > 0 {
		return errors.New("the check found problems")
	}
	return nil
}

func (r *run) examineSettings(c *checkup) {
	for _, err := range r.settingErrors() {
		c.problem("%v", err)
	}
	if _, err := installer.New(installer.Config{Mirror: r.settings.Installer.Mirror}); err != nil {
		// The error quotes the value, in which any part may be the secret.
		c.problem("TFMEND_MIRROR must be an http or https URL with no query, and with any credentials percent-encoded")
		r.settings.Installer.Mirror = ""
	}
	if err := r.loadRules(); err != nil {
		c.problem("%v", err)
	}
	c.TeamFile, c.Skip = r.rules.Path, append(c.Skip, r.rules.Skip...)
	// Damage is worth knowing of even where its rule is off.
	r.rules.Skip = nil
}

func (r *run) examineTerraform(c *checkup) {
	in, err := r.newInstaller()
	if err == nil {
		r.terraform, err = in.Describe(context.Background(), r.dir)
	}
	switch {
	case errors.Is(err, installer.ErrNotInstalled):
		c.note("%v", err)
	case err != nil:
		c.problem("%v", err)
	default:
		c.Terraform, r.env = chosen(r.terraform), r.env.with(r.terraform.Env...)
	}

	if in == nil {
		in, _ = installer.New(installer.Config{Home: r.settings.Installer.Home}) // any path is valid
	}
	for _, found := range in.OnPath() {
		c.Path = append(c.Path, pathEntry{found.Path, found.Version, found.Self})
	}
	if len(c.Path) == 0 || !c.Path[0].Tfmend {
		c.note("tfmend is not the first terraform on PATH, so scripts and other programs run without it; see `tfmend mend link -help`")
	}
}

func (r *run) examineState(c *checkup) {
	if r.erroredState() != nil {
		c.problem("%s is left from a run that could not save its state; compare it with `%s`, then push or remove it",
			erroredFile, r.commandLine("state", "pull"))
	}
	r.supervise()
	store, err := r.store()
	if err != nil {
		c.problem("cannot tell where the state is: %v", err)
		return
	}
	c.State = store.String()
	if store.Hosted() {
		c.note("the state was not checked: runs that execute remotely are explained, but not mended")
		return
	}
	if c.Terraform == nil {
		store.Terraform = outOfReach{errNoTerraform}
	}

	snap, err := r.readState()
	pull, pullFailed := errors.AsType[failure](err)
	blank, _ := store.Blank()
	switch {
	case errors.Is(err, errNoTerraform):
		c.note("the state was not checked: %v", errNoTerraform)
	case pullFailed:
		// A backend's own words may quote its address, with a token in it.
		verdicts := r.rules.JudgeAll(pull.diagnostics())
		advice := fmt.Sprintf("run `%s` to see why", r.commandLine("state", "pull"))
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
		if c.Damage = append(c.Damage, r.findDamage(snap)...); len(c.Damage) > 0 {
			c.problem("the state is damaged; `%s` mends it", r.mendStateCommand())
		}
	}
}

var errNoTerraform = errors.New("reading it takes a Terraform")
