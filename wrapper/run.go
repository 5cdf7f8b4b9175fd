package wrapper

import (
	"cmp"
	"os"
	"path/filepath"
	"sync"

	"tfmend/installer"
	"tfmend/internal/shell"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/team"
)

// run is one command of the user's, from start to exit.
type run struct {
	cmd      cmdline.Command
	settings Settings
	console  *output.Console
	// dir is the root module, and dataDir its .terraform. Both are absolute.
	dir, dataDir string
	env          environ

	rules      team.Config
	terraform  installer.Terraform
	supervisor *proc.Supervisor

	// savedPlan is the plan that the command names, or nil.
	savedPlan func() (*planfile.File, error)
	store     func() (*state.Store, error)
	scratch   *state.Scratch

	renewed     map[string]string // what the refresh command set; nil unless it succeeded
	checkFailed bool              // tfmend's own checking has failed, and has said so
	journals    []*state.Journal  // that earlier runs left
}

func newRun(cmd cmdline.Command, settings Settings, console *output.Console) *run {
	r := &run{cmd: cmd, settings: settings, console: console, env: os.Environ()}
	// Terraform resolves ".." from where a link leads, not from the path by
	// which the shell came. If either call fails, Terraform will say why.
	r.dir, _ = os.Getwd()
	r.dir = resolved(r.dir)
	if cmd.Chdir != "" {
		r.dir = resolved(r.path(cmd.Chdir))
	}
	r.dataDir = r.path(cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform"))
	r.store = sync.OnceValues(r.openStore)
	r.savedPlan = sync.OnceValues(func() (*planfile.File, error) {
		if cmd.PlanFile() == "" {
			return nil, nil
		}
		return planfile.Open(r.path(cmd.PlanFile()))
	})
	return r
}

func resolved(path string) string {
	real, _ := filepath.EvalSymlinks(path)
	return cmp.Or(real, path)
}

// path resolves a path as Terraform does, after -chdir.
func (r *run) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(r.dir, name)
}

func (r *run) loadRules() (err error) {
	r.rules, err = team.Load(r.dir, r.settings.Skip)
	return err
}

// supervise takes over this process's signals, for running Terraform as a child.
func (r *run) supervise() {
	r.supervisor = proc.NewSupervisor()
	// Plain Terraform would die of SIGPIPE, with its state unsaved.
	r.console.OnClosedPipe(r.supervisor.Interrupt)
}

func (r *run) vault() state.Vault {
	fallback := filepath.Join(r.dataDir, "tfmend", "backups")
	if dir := r.settings.backupDir(); dir != "" {
		return state.Vault{dir, fallback}
	}
	return state.Vault{fallback}
}

// scratchFile writes a private file that is gone when the run ends.
func (r *run) scratchFile(name string, data []byte) (path string, err error) {
	if r.scratch == nil {
		if r.scratch, err = r.vault().NewScratch(); err != nil {
			return "", err
		}
	}
	return r.scratch.File(name, data)
}

// stepAside says, once, that tfmend's own checking failed.
func (r *run) stepAside(what string, err error) {
	if !r.checkFailed && !r.supervisor.Interrupted() {
		r.checkFailed = true
		r.console.Warn("cannot check %s: %v; leaving it to Terraform", what, err)
	}
}

// commandLine writes a Terraform command for the user to run.
func (r *run) commandLine(args ...string) string {
	return "terraform " + shell.Quote(r.inDir(args)...)
}

// inDir puts the user's -chdir before a subcommand. Changing the child's
// directory instead would change path.cwd.
func (r *run) inDir(args []string) []string {
	if r.cmd.Chdir == "" {
		return args
	}
	return append([]string{"-chdir=" + r.cmd.Chdir}, args...)
}
