package rescue

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/state"
)

// process is one that may be this user's.
type process struct {
	pid, parent int
	// name is that of its program.
	name string
	// started is zero if the system does not tell.
	started time.Time
}

// invocation is how a process was started. Only Linux tells.
type invocation struct {
	args []string
	// dir is its working directory now, and dataDir its TF_DATA_DIR.
	dir, dataDir string
}

var errEnded = errors.New("the process has ended")

// otherTerraforms returns the Terraforms of this user that are alive and may work on the state at ours. They can forbid
// a release, but their absence proves nothing: other containers are out of sight. binary is the one that tfmend runs.
func otherTerraforms(binary string, ours state.Location) ([]process, error) {
	all, err := listProcesses()
	self := os.Getpid()
	if err == nil && !slices.ContainsFunc(all, func(p process) bool { return p.pid == self }) {
		err = errors.New("tfmend itself is missing")
	}
	return slices.DeleteFunc(all, func(p process) bool {
		// tfmend's own helpers, and a shim that started it, may go by Terraform's name.
		related := p.pid == self || p.parent == self || p.pid == os.Getppid()
		if related || !isTerraform(p.name, filepath.Base(binary)) {
			return true
		}
		how, err := describeProcess(p.pid)
		return errors.Is(err, errEnded) || err == nil && !how.mayLock(ours)
	}), err
}

// isTerraform leaves out providers, whose names a system may cut short, and editors' language servers.
func isTerraform(name, ours string) bool {
	lower := strings.TrimSuffix(strings.ToLower(name), ".exe")
	return !strings.HasPrefix(lower, "terraform-prov") && !strings.HasSuffix(lower, "-ls") &&
		(name == ours || strings.Contains(lower, "terraform") || strings.Contains(lower, "tofu"))
}

// mayLock reports whether the command can hold the lock of the state at ours. A machine that runs many
// Terraforms at once, as Terragrunt and Atlantis do, would otherwise never get a release.
func (i invocation) mayLock(ours state.Location) bool {
	command := config.ParseCommand(i.args, func(string) string { return "" })
	if !command.Watched() && command.Name != "console" {
		return false
	}
	// Terraform has already changed to the directory of -chdir.
	dir := config.Dir{Root: i.dir}
	if command.PlanFile() != "" {
		plan, err := planfile.Open(dir.Path(command.PlanFile()))
		if err == nil {
			if theirs, err := plan.Backend(); err == nil {
				return !ours.SurelyDiffers(theirs)
			}
		}
	}
	theirs, err := state.Locate(i.dir, dir.Path(cmp.Or(i.dataDir, ".terraform")), "", "")
	return err != nil || !ours.SurelyDiffers(theirs)
}
