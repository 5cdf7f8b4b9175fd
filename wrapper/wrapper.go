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
	"time"

	"go.uber.org/zap"

	"tfmend/installer"
	"tfmend/wrapper/internal/command"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/record"
	"tfmend/wrapper/internal/repair"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/watch"
)

// Run does what `terraform args...` would, on this process's standard streams,
// and returns the exit code. For a command that needs no watching it replaces
// this process and does not return. It must be the first thing that main does
// with the process, since tfmend starts copies of itself. version is tfmend's own.
func Run(args []string, version string) int {
	if proc.ServeGuard() || watch.ServeRelay() || credentials.ServeKeys() {
		return 0
	}
	// For tab completion the shell passes words that are not a command line.
	cmd, completing := config.Command{Args: args}, os.Getenv("COMP_LINE") != ""
	if !completing {
		cmd = config.ParseCommand(args, os.Getenv)
	}
	p, began := newProcess(cmd), time.Now()
	var result watch.Result
	var err error
	switch {
	case completing:
		result.Exit, err = command.Complete(args, command.Setup{
			Dir: p.dir, Env: p.env, Report: p.report, Installer: p.installer,
		})
	case cmd.Name == "mend":
		result, err = p.mend(version)
	case len(p.bad) > 0:
		err = p.bad[0]
	default:
		result, err = p.terraform()
	}
	if err != nil {
		p.report.Fail("%v", err)
		result = watch.Result{Exit: proc.Exit{Code: 1}, Outcome: cmp.Or(result.Outcome, watch.Failed)}
	}
	// A command that is not watched is recorded only if it had its credentials renewed.
	if p.record != "" && result.Outcome != "" && (cmd.Watched() || len(p.report.Actions()) > 0) {
		err := record.Append(p.record, record.Run{
			Time: began.UTC().Truncate(time.Second), Dir: record.DirName(p.dir.Root), Command: cmd.Name,
			Exit: result.Exit.Code, Seconds: float64(time.Since(began).Milliseconds()/100) / 10,
			Outcome: string(result.Outcome), Events: p.report.Actions(),
		})
		if err != nil { // the command's own result stands
			p.report.Warn("cannot add this run to TFMEND_RECORD: %v", err)
		}
	}
	result.Exit.Reraise()
	return result.Exit.Code
}

// process is what every command starts with.
type process struct {
	settings
	cmd     config.Command
	dir     config.Dir
	env     config.Env
	report  *report.Reporter
	scratch *state.Scratch
}

func newProcess(cmd config.Command) process {
	p := process{settings: readSettings(), cmd: cmd, env: os.Environ()}
	p.dir = config.FindDir(cmd.Chdir, os.Getenv("TF_DATA_DIR"))
	p.scratch = &state.Scratch{Backups: backupDirs(p.dir)}
	json, terminal := cmd.Flags.Bool("json", false), output.IsTerminal(os.Stderr)
	p.report = report.New(output.New(os.Stdout, os.Stderr, cmd.Watched() && json), report.Options{
		NoColor:     os.Getenv("NO_COLOR") != "" || cmd.Flags.Bool("no-color", false),
		GitHub:      os.Getenv("GITHUB_ACTIONS") == "true",
		StepSummary: os.Getenv("GITHUB_STEP_SUMMARY"),
		Log:         p.log,
	})
	p.installer.Log, p.Refresher.Dir = p.log, p.dir.Root
	if terminal {
		p.installer.Progress = os.Stderr
	}
	if terminal && p.Refresher.Command != "" && output.IsTerminal(os.Stdin) {
		p.Refresher.Terminal = os.Stderr
	}
	// A program that runs `version -json` may take anything on stderr for an error.
	if terminal || cmd.Watched() || !json {
		p.installer.Notify = func(message string) { p.report.Announce("%s", message) }
	}
	return p
}

// mend runs one of tfmend's own commands. Those take nothing from TF_CLI_ARGS, which is meant for Terraform's.
func (p process) mend(version string) (result watch.Result, err error) {
	p.cmd.Flags = nil
	defer p.scratch.Remove()
	err = command.Run(p.cmd.Rest, command.Setup{
		Version: version, Dir: p.dir, Env: p.env, Report: p.report, Installer: p.installer,
		Scratch: p.scratch, Skip: p.skip, BadSettings: p.bad, Refresher: p.Refresher, Observe: p.Observe,
		Connect: p.connect, RenewExpiredKeys: p.renewExpiredKeys,
		Exec: func(program string, args []string) (err error) {
			result, err = watch.Exec(p.job(p.connect(nil), config.File{}), program, args)
			return err
		},
	})
	return result, err
}

// renewExpiredKeys is for those of tfmend's commands that write the state. With expired keys they fail by themselves.
func (p process) renewExpiredKeys(client *tfcli.Client) {
	rules, err := config.LoadFile(p.dir.Root, p.skip) // the command reports an error
	if job := p.job(client, rules); err == nil && job.Store.Backend == "s3" && p.Refresher.Command != "" {
		if _, err := watch.RenewExpiredKeys(job); err != nil {
			p.report.Warn("%v", err)
		}
	}
}

// terraform runs one of Terraform's commands.
func (p process) terraform() (watch.Result, error) {
	watched := p.cmd.Watched()
	asChild := watched || p.Refresher.Command != "" && watch.MayRenewFor(p.cmd, p.dir, p.env)
	var rules config.File
	var err error
	if asChild {
		// Only a watched command reports a file of rules that cannot be read.
		if rules, err = config.LoadFile(p.dir.Root, p.skip); err != nil && watched {
			return watch.Result{}, err
		}
		asChild = err == nil && !slices.Contains(rules.Skip, "all")
	}
	var plan *planfile.File
	var planErr error // a watched run reports it
	var planVersion string
	if name := p.cmd.PlanFile(); name != "" {
		if plan, planErr = planfile.Open(p.dir.Path(name)); planErr == nil {
			planVersion = plan.Version
		}
	}
	in, err := installer.New(p.installer)
	if err != nil {
		return watch.Result{}, err
	}
	tf, err := in.Find(context.Background(), p.dir.Root, planVersion)
	if err != nil {
		return watch.Result{}, err
	}
	p.log.Debug("chose Terraform", zap.String("path", tf.Path), zap.String("why", tf.Why))
	if !asChild {
		p.report.Console.Release(true)
		exit, err := proc.Replace(tf.Path, p.cmd.Args, p.env.With(tf.Env...))
		if err != nil {
			err = fmt.Errorf("cannot run %s: %w", tf.Path, err)
		}
		return watch.Result{Exit: exit}, err
	}
	found := func(context.Context) (installer.Terraform, error) { return tf, nil }
	if !watched {
		return watch.RunWithRenewal(p.job(p.connect(found), rules))
	}

	p.scratch.Sweep()
	defer p.scratch.Remove()
	// This may wait for a pipe's writer, so it comes while an interrupt still ends the process.
	pipes, err := tfcli.HoldPipes(p.cmd.Flags, p.dir, p.scratch.Path)
	if err != nil {
		return watch.Result{}, err
	}
	job := p.job(p.connect(found), rules)
	job.SavedPlan, job.PlanErr, job.Terraform.Pipes = plan, planErr, pipes
	return watch.Watch(job)
}

// job returns the command as a job with no saved plan.
func (p process) job(client *tfcli.Client, rules config.File) *watch.Job {
	return &watch.Job{
		Settings: p.Settings, Command: p.cmd, Rules: rules, Terraform: client,
		Store: repair.Open(client, p.cmd.Flags, p.scratch), Report: p.report, Scratch: p.scratch,
	}
}

// connect takes over this process's signals, and returns a client that runs Terraform as a child.
func (p process) connect(find func(context.Context) (installer.Terraform, error)) *tfcli.Client {
	supervisor := proc.NewSupervisor()
	// Plain Terraform would die of SIGPIPE, with its state unsaved.
	p.report.Console.OnClosedPipe(supervisor.Interrupt)
	return tfcli.New(tfcli.Options{
		Binary: func() (tfcli.Binary, error) {
			tf, err := find(supervisor.Context())
			return tfcli.Binary{Path: tf.Path, Env: tf.Env}, err
		},
		Dir: p.dir, Env: p.env, Variables: p.cmd.Flags.Only("var", "var-file"),
		Supervisor: supervisor, Console: p.report.Console, Log: p.log,
	})
}
