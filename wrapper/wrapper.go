// Package wrapper is one run of Terraform: its command line, process, output
// and state, and the recovery when it fails. recover.go is the place to start.
package wrapper

import (
	"context"
	"fmt"
	"os"
	"slices"

	"go.uber.org/zap"

	"tfmend/installer"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/proc"
)

// Run does what `terraform args...` would, on this process's standard streams,
// and returns the exit code. For a command that needs no watching it replaces
// this process and does not return. It must be the first thing that main does
// with the process, since tfmend starts copies of itself.
func Run(args []string, settings Settings) int {
	if proc.ServeGuard() {
		return 0
	}
	cmd := cmdline.Parse(args, os.Getenv)
	// For tab completion the shell passes words that are not a command line.
	if os.Getenv("COMP_LINE") != "" {
		cmd = cmdline.Command{Args: args}
	}
	log, logErr := settings.logger()
	console := output.New(os.Stdout, os.Stderr, output.Options{
		JSON:        cmd.Watched() && cmd.Flags.Bool("json", false),
		NoColor:     os.Getenv("NO_COLOR") != "" || cmd.Flags.Bool("no-color", false),
		GitHub:      os.Getenv("GITHUB_ACTIONS") == "true",
		StepSummary: os.Getenv("GITHUB_STEP_SUMMARY"),
		Log:         log,
	})
	r := newRun(cmd, settings, console)

	exit, err := proc.Exit{}, logErr
	if err == nil || cmd.Name == "mend" { // mend doctor reports bad settings
		exit, err = r.dispatch()
	}
	if err != nil {
		console.Fail("%v", err)
		return 1
	}
	exit.Reraise()
	return exit.Code
}

func (r *run) dispatch() (proc.Exit, error) {
	if os.Getenv("COMP_LINE") != "" {
		return r.complete()
	}
	if r.cmd.Name == "mend" {
		return r.mend()
	}
	if err := r.settings.check(); err != nil {
		return proc.Exit{}, err
	}
	if r.cmd.Watched() {
		if err := r.loadRules(); err != nil {
			return proc.Exit{}, err
		}
	}
	if err := r.findTerraform(); err != nil {
		return proc.Exit{}, err
	}
	if r.cmd.Watched() && !slices.Contains(r.rules.Skip, "all") {
		r.supervise()
		return r.watch()
	}
	r.console.Close(true)
	exit, err := proc.Replace(r.terraform.Path, r.cmd.Args, r.env)
	if err != nil {
		err = fmt.Errorf("cannot run %s: %w", r.terraform.Path, err)
	}
	return exit, err
}

func (r *run) newInstaller() (*installer.Installer, error) {
	config := r.settings.Installer
	config.Log = r.console.Log
	if _, stderr := r.console.Files(); output.IsTerminal(stderr) {
		config.Progress = stderr
	}
	// A program that runs `version -json` may take anything on stderr for an error.
	if config.Progress != nil || r.console.JSON || !r.cmd.Flags.Bool("json", false) {
		config.Notify = func(message string) { r.console.Announce("%s", message) }
	}
	return installer.New(config)
}

func (r *run) findTerraform() error {
	in, err := r.newInstaller()
	if err != nil {
		return err
	}
	planVersion := ""
	if plan, _ := r.savedPlan(); plan != nil { // a watched run reports the error
		planVersion = plan.Version
	}
	ctx := context.Background()
	if r.supervisor != nil {
		ctx = r.supervisor.Context()
	}
	if r.terraform, err = in.Find(ctx, r.dir, planVersion); err != nil {
		return err
	}
	r.env = r.env.with(r.terraform.Env...)
	r.console.Log.Debug("chose Terraform", zap.String("path", r.terraform.Path), zap.String("why", r.terraform.Why))
	return nil
}
