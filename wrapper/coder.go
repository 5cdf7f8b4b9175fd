package wrapper

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/state"
)

// Coder gives a workspace's parameters and tokens to the plan alone, as CODER_*
// variables. A second plan without them would fall back to the template's
// defaults, which can replace a disk. So they are kept from plan to apply.
const coderPrefix = "CODER_"

// inCoderBuild tells a build from a workspace's shell or a pipeline that pushes
// templates. Those have CODER_* tokens too, which no file should keep.
func (r *run) inCoderBuild() bool {
	return r.env.get("CODER_WORKSPACE_TRANSITION") != "" || len(r.env.only("CODER_PARAMETER_")) > 0
}

type coderEnv struct {
	// Plan is the fingerprint of the plan file that the variables made.
	Plan string   `json:"plan"`
	Env  []string `json:"env"`
}

// coderEnvPath is named for the plan's path, so that planning again replaces it.
func (r *run) coderEnvPath(plan string) string {
	return filepath.Join(r.dataDir, "tfmend-plan-"+state.Fingerprint([]byte(r.path(plan)))+".json")
}

// keepCoderEnv stores the variables after a plan, and removes them once it is spent.
func (r *run) keepCoderEnv(last *attempt, spent bool) {
	if plan, _ := r.savedPlan(); plan != nil && (spent || !last.failed()) {
		if path, _ := r.findCoderEnv(plan); path != "" {
			_ = os.Remove(path) // the next plan replaces one that stays
		}
	}
	out := r.cmd.Flags.Value("out")
	if r.cmd.Name != "plan" || out == "" || last.failed() || !r.inCoderBuild() {
		return
	}
	plan, err := os.ReadFile(r.path(out))
	if err == nil {
		err = os.MkdirAll(r.dataDir, 0o755)
	}
	if err == nil {
		data, _ := json.Marshal(coderEnv{state.Fingerprint(plan), r.env.only(coderPrefix)}) // strings always encode
		err = state.WritePrivate(r.coderEnvPath(out), data)
	}
	if err != nil {
		r.console.Warn("cannot keep Coder's variables, so this plan's apply may not be resumed: %v", err)
	}
}

// findCoderEnv looks by content, since the plan may have been renamed.
func (r *run) findCoderEnv(plan *planfile.File) (path string, env environ) {
	names, _ := fs.Glob(os.DirFS(r.dataDir), "tfmend-plan-*.json") // the pattern is valid
	for _, name := range names {
		var kept coderEnv
		path := filepath.Join(r.dataDir, name)
		if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &kept) == nil && kept.Plan == state.Fingerprint(plan.Data) {
			return path, kept.Env
		}
	}
	return "", nil
}

// withCoderEnv gives env the variables that plan was made with, unless the
// refresh command has renewed them.
func (r *run) withCoderEnv(env environ, plan *planfile.File) environ {
	path, kept := r.findCoderEnv(plan)
	if path == "" {
		return env
	}
	env = env.without(coderPrefix).with(kept.only(coderPrefix)...)
	for key, value := range r.renewed {
		if strings.HasPrefix(key, coderPrefix) {
			env = env.with(key + "=" + value)
		}
	}
	return env
}
