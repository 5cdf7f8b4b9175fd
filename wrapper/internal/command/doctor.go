package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"tfmend/installer"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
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
		Tfmend: build(s.Version), Settings: settingsIn(s.Env),
		Path: []pathEntry{}, Skip: []string{}, Protection: []protection{}, Damage: []rules.Edit{},
		Notes: []string{}, Problems: []string{},
	}
	for _, err := range s.BadSettings {
		c.problem("%v", err)
	}
	c.Problems = append(c.Problems, config.Misspelt(s.Env)...)
	if _, err := installer.New(installer.Config{Mirror: s.Installer.Mirror}); err != nil {
		c.problem("%v", err)
		s.Installer.Mirror = ""
	}
	c.examineCredentials(s, args.refresh)
	conf, err := config.LoadFile(s.Dir.Root, s.Skip)
	if err != nil {
		c.problem("%v", err)
	}
	c.TeamFile, c.Skip = conf.Path, append(c.Skip, conf.Skip...)
	tf := c.examineTerraform(s)
	c.Notes = append(c.Notes, rules.ProviderFaults(s.Dir.Providers())...)
	c.examineBackend(s, conf.Set, tf)

	if err := s.print(args, c, c.lines()...); err != nil {
		return err
	}
	if len(c.Problems) > 0 {
		return errors.New("the check found problems")
	}
	return nil
}

// examineCredentials runs the refresh command only if run is set.
func (c *checkup) examineCredentials(s Setup, run bool) {
	c.Credentials = expiriesIn(s.Env)
	switch at := credentials.AWSExpiry(s.Env); {
	case at.IsZero() && s.Env.Get(awsExpiration) != "":
		c.note("%s is not a time such as 2030-01-02T15:04:05Z", awsExpiration)
	case !at.IsZero() && time.Now().After(at) && s.Refresher.Command == "":
		c.problem("the AWS session has run out; sign in again, or set TFMEND_REFRESH_COMMAND")
	}
	if s.Refresher.Command == "" {
		if s.Refresher.Every > 0 {
			c.problem("TFMEND_REFRESH_EVERY does nothing without TFMEND_REFRESH_COMMAND")
		} else if run {
			c.problem("there is no TFMEND_REFRESH_COMMAND to run")
		}
		return
	}
	// The command has a process group of its own, which an interrupt would not reach.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	switch err := credentials.CheckCommand(ctx, s.Refresher, s.Env); {
	case err != nil:
		c.problem("%v", err)
	case !run:
		c.note("TFMEND_REFRESH_COMMAND was not run; `%s` runs it", s.Dir.CommandLine("mend", "doctor", "-refresh"))
	case s.Observe:
		c.note("TFMEND_REFRESH_COMMAND was not run, because TFMEND_OBSERVE is set")
	default:
		c.tryRefresh(ctx, s)
	}
}

// tryRefresh names no variable that the command printed: a bare secret that ends in "=" would pass for a name.
func (c *checkup) tryRefresh(ctx context.Context, s Setup) {
	printed, err := s.Refresher.Refresh(ctx, s.Env)
	switch {
	case err != nil:
		c.problem("%v", err)
	case credentials.HasAWSKeys(printed):
		c.note("TFMEND_REFRESH_COMMAND ran, and printed AWS keys")
	case len(printed) == 0:
		c.note("TFMEND_REFRESH_COMMAND ran, and printed nothing")
	default:
		c.note("TFMEND_REFRESH_COMMAND ran, and printed variables")
	}
	for _, e := range expiriesIn(printed) {
		say := c.note
		if !time.Now().Before(e.Expires) {
			say = c.problem
		}
		say("of what TFMEND_REFRESH_COMMAND printed, %s", e)
	}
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
	b := backend{name: store.Backend, recorded: store.Config}
	// Until init has recorded the configuration's backend, the state that tfmend would find is the wrong one.
	if name, arguments := s.Dir.Backend(); name != "" && name != store.Backend {
		b, c.State = backend{name: name, declared: arguments}, "the "+name+" backend, which is not initialised"
		c.problem("the configuration has the %s backend, but this directory is not initialised for it; run `%s`",
			name, s.Dir.CommandLine("init"))
	} else {
		c.examineState(s, set, store)
	}
	var err error
	if c.Protection, err = protections(s, set, b); err != nil {
		// The parser's error may quote the file.
		c.problem("cannot read the configuration; `%s` says why", s.Dir.CommandLine("validate"))
	}
}

func (c *checkup) examineState(s Setup, set rules.Set, store *state.Store) {
	set.Skip = nil // damage is worth knowing of even where its rule is off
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

// lines lays the checkup out for people.
func (c *checkup) lines() []string {
	var terraform, path, damage, uncovered []string
	if tf := c.Terraform; tf != nil {
		terraform = []string{tf.Path + " (" + cmp.Or(tf.Version, "version unknown") + ")", tf.Why}
	}
	for i, entry := range c.Path {
		what := cmp.Or(entry.Version, "a version manager or script")
		if entry.Tfmend {
			what = "tfmend"
		}
		path = append(path, fmt.Sprintf("%d. %s (%s)", i+1, entry.Path, what))
	}
	for _, e := range c.Damage {
		damage = append(damage, fmt.Sprintf("damaged: %s (%s)", e.Address, e.Rule))
	}
	lines := slices.Concat(
		[]string{c.Tfmend.String()},
		section("Terraform", terraform...),
		section("On PATH", path...),
		section("Settings", c.Settings...),
		section("The team's file", c.TeamFile),
		section("Turned off", c.Skip...),
		section("Credentials", c.Credentials...),
		section("If a credential expires during an apply", c.Protection...),
		section("State", append([]string{c.State}, damage...)...),
		section("Notes", c.Notes...),
		section("Problems", c.Problems...),
	)
	for _, p := range c.Protection {
		if p.OnExpiry == notCovered {
			uncovered = append(uncovered, p.Name)
		}
	}
	if len(uncovered) > 0 {
		lines = append(lines, "", "Not covered against an expiry: "+strings.Join(uncovered, ", ")+".")
	} else if len(c.Problems) == 0 {
		lines = append(lines, "", "No problems found.")
	}
	return lines
}

// section puts rows under a title, or returns nil if there is nothing to show.
func section[T any](title string, rows ...T) []string {
	if len(rows) == 0 || fmt.Sprint(rows[0]) == "" {
		return nil
	}
	lines := []string{"", title}
	for _, row := range rows {
		lines = append(lines, fmt.Sprint("  ", row))
	}
	return lines
}
