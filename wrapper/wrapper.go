// Package wrapper is one run of tfmend. [Run] reads the settings and the command line, and then
// takes one of four ways:
//
//   - `terraform mend …` is one of tfmend's own commands.
//   - A command that tfmend watches, such as apply, runs as a child, so that tfmend can act when it fails.
//   - A command that only uses the backend, such as output, runs as a child if a refresh command could help it.
//   - For any other command, the real Terraform replaces this process.
//
// Every `terraform fmt` pays for what happens before that choice, so little does.
package wrapper

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"tfmend/installer"
	"tfmend/wrapper/internal/command"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/repair"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/watch"
)

// Run does what `terraform args...` would, on this process's standard streams,
// and returns the exit code. For a command that needs no watching it replaces
// this process and does not return. It must be the first thing that main does
// with the process, since tfmend starts copies of itself.
func Run(args []string, settings Settings) int {
	if proc.ServeGuard() || watch.ServeRelay() || credentials.ServeKeys() {
		return 0
	}
	cmd := config.ParseCommand(args, os.Getenv)
	// For tab completion the shell passes words that are not a command line.
	if os.Getenv("COMP_LINE") != "" {
		cmd = config.Command{Args: args}
	}
	values, bad := settings.parse()
	say := report.New(output.New(os.Stdout, os.Stderr, cmd.Watched() && cmd.Flags.Bool("json", false)), report.Options{
		NoColor:     os.Getenv("NO_COLOR") != "" || cmd.Flags.Bool("no-color", false),
		GitHub:      os.Getenv("GITHUB_ACTIONS") == "true",
		StepSummary: os.Getenv("GITHUB_STEP_SUMMARY"),
		Log:         values.log,
	})
	p := parts{cmd, settings, values, config.FindDir(cmd.Chdir, os.Getenv("TF_DATA_DIR")), os.Environ(), say}

	began := time.Now()
	var result watch.Result
	var err error
	switch {
	case p.env.Get("COMP_LINE") != "":
		result.Exit, err = command.Complete(args, command.Setup{
			Dir: p.dir, Env: p.env, Report: say, Installer: settings.Installer,
		})
	case cmd.Name == "mend":
		result, err = p.mend(bad)
	case len(bad) > 0:
		err = bad[0]
	default:
		result, err = p.terraform()
	}
	if err != nil {
		say.Fail("%v", err)
		result = watch.Result{Exit: proc.Exit{Code: 1}, Outcome: cmp.Or(result.Outcome, watch.Failed)}
	}
	p.record(began, result)
	result.Exit.Reraise()
	return result.Exit.Code
}

// parts is what every command starts with.
type parts struct {
	cmd      config.Command
	settings Settings
	values   values
	dir      config.Dir
	env      config.Env
	report   *report.Reporter
}

// mend runs one of tfmend's own commands. Those take nothing from TF_CLI_ARGS, which is meant for Terraform's.
func (p parts) mend(bad []error) (result watch.Result, err error) {
	p.cmd.Flags = nil
	scratch := &state.Scratch{Backups: p.settings.backupDirs(p.dir)}
	defer scratch.Remove()
	err = command.Run(p.cmd.Rest, command.Setup{
		Version: p.settings.Version, Dir: p.dir, Env: p.env, Report: p.report, Installer: p.installer(),
		Scratch: scratch, Skip: p.settings.Skip, BadSettings: bad,
		Refresher: p.refresher(), Observe: p.values.observe,
		Connect: func(find func(context.Context) (installer.Terraform, error)) *tfcli.Client {
			return p.connect(find, nil)
		},
		RenewExpiredKeys: func(client *tfcli.Client) { p.renewExpiredKeys(client, scratch) },
		Exec: func(program string, args []string) (err error) {
			result, err = watch.Exec(p.job(p.connect(nil, nil), config.File{}, scratch), program, args)
			return err
		},
	})
	return result, err
}

// renewExpiredKeys is for those of tfmend's commands that write the state. With expired keys they fail by themselves.
func (p parts) renewExpiredKeys(client *tfcli.Client, scratch *state.Scratch) {
	rules, err := config.LoadFile(p.dir.Root, p.settings.Skip) // the command reports an error
	if location, _ := p.locate(); err == nil && location.Backend == "s3" && p.settings.RefreshCommand != "" {
		if _, err := watch.RenewExpiredKeys(p.job(client, rules, scratch)); err != nil {
			p.report.Warn("%v", err)
		}
	}
}

// terraform runs one of Terraform's commands.
func (p parts) terraform() (watch.Result, error) {
	var rules config.File
	var err error
	if p.cmd.Watched() {
		if rules, err = config.LoadFile(p.dir.Root, p.settings.Skip); err != nil {
			return watch.Result{}, err
		}
	}
	savedPlan := sync.OnceValues(func() (*planfile.File, error) {
		if p.cmd.PlanFile() == "" {
			return nil, nil
		}
		return planfile.Open(p.dir.Path(p.cmd.PlanFile()))
	})
	planVersion := ""
	if plan, _ := savedPlan(); plan != nil { // a watched run reports the error
		planVersion = plan.Version
	}
	in, err := installer.New(p.installer())
	if err != nil {
		return watch.Result{}, err
	}
	tf, err := in.Find(context.Background(), p.dir.Root, planVersion)
	if err != nil {
		return watch.Result{}, err
	}
	p.report.Log.Debug("chose Terraform", zap.String("path", tf.Path), zap.String("why", tf.Why))
	if p.cmd.Watched() && !slices.Contains(rules.Skip, "all") {
		return p.watch(tf, rules, savedPlan)
	}
	p.report.Console.Release(true)
	if p.settings.RefreshCommand != "" && watch.MayRenewFor(p.cmd, p.locate) {
		// A file of rules that cannot be read is reported by the next watched command.
		if rules, err := config.LoadFile(p.dir.Root, p.settings.Skip); err == nil && !slices.Contains(rules.Skip, "all") {
			client := p.connect(func(context.Context) (installer.Terraform, error) { return tf, nil }, nil)
			return watch.RunWithRenewal(p.job(client, rules, &state.Scratch{Backups: p.settings.backupDirs(p.dir)}))
		}
	}
	exit, err := proc.Replace(tf.Path, p.cmd.Args, p.env.With(tf.Env...))
	if err != nil {
		err = fmt.Errorf("cannot run %s: %w", tf.Path, err)
	}
	return watch.Result{Exit: exit}, err
}

// watch runs a command under package recovery.
func (p parts) watch(
	tf installer.Terraform, rules config.File, savedPlan func() (*planfile.File, error),
) (watch.Result, error) {
	scratch := &state.Scratch{Backups: p.settings.backupDirs(p.dir)}
	scratch.Sweep()
	defer scratch.Remove()
	pipes, err := tfcli.HoldPipes(p.cmd.Flags, p.dir, scratch.Path)
	if err != nil {
		return watch.Result{}, err
	}
	client := p.connect(func(context.Context) (installer.Terraform, error) { return tf, nil }, pipes)
	job := p.job(client, rules, scratch)
	job.SavedPlan = savedPlan
	return watch.Watch(job)
}

// job returns the command as a job with no saved plan.
func (p parts) job(client *tfcli.Client, rules config.File, scratch *state.Scratch) watch.Job {
	return watch.Job{
		Command: p.cmd, SavedPlan: func() (*planfile.File, error) { return nil, nil }, Rules: rules,
		Retries: p.values.retries, Observe: p.values.observe, ClusterChange: p.settings.ClusterChange,
		Terraform: client, Store: repair.Open(client, p.cmd.Flags, scratch), Refresher: p.refresher(),
		Report: p.report, Scratch: scratch,
	}
}

func (p parts) locate() (state.Location, error) {
	return state.Locate(p.dir.Root, p.dir.Data, state.Workspace(p.dir.Data, p.env.Get("TF_WORKSPACE")), "")
}

// connect takes over this process's signals, and returns a client that runs Terraform as a child.
func (p parts) connect(find func(context.Context) (installer.Terraform, error), pipes tfcli.Pipes) *tfcli.Client {
	supervisor := proc.NewSupervisor()
	// Plain Terraform would die of SIGPIPE, with its state unsaved.
	p.report.OnClosedPipe(supervisor.Interrupt)
	return tfcli.New(tfcli.Options{
		Binary: func() (tfcli.Binary, error) {
			tf, err := find(supervisor.Context())
			return tfcli.Binary{Path: tf.Path, Env: tf.Env}, err
		},
		Dir: p.dir, Env: p.env, Variables: p.cmd.Flags.Only("var", "var-file"), Pipes: pipes,
		Supervisor: supervisor, Console: p.report.Console, Log: p.report.Log,
	})
}

func (p parts) refresher() credentials.Refresher {
	r := credentials.Refresher{
		Command: p.settings.RefreshCommand, Timeout: p.values.refreshTimeout, Every: p.values.refreshEvery,
		Off: p.settings.RefreshEvery == "off", Dir: p.dir.Root,
	}
	if _, stderr := p.report.Console.Files(); r.Command != "" &&
		output.IsTerminal(os.Stdin) && output.IsTerminal(stderr) {
		r.Terminal = stderr
	}
	return r
}

func (p parts) installer() installer.Config {
	conf := p.settings.Installer
	conf.Log = p.report.Log
	if _, stderr := p.report.Console.Files(); output.IsTerminal(stderr) {
		conf.Progress = stderr
	}
	// A program that runs `version -json` may take anything on stderr for an error.
	if conf.Progress != nil || p.report.Console.JSON() || !p.cmd.Flags.Bool("json", false) {
		conf.Notify = func(message string) { p.report.Announce("%s", message) }
	}
	return conf
}
