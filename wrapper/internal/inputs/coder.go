package inputs

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/state"
)

// Coder gives a workspace's parameters and tokens to the plan alone, as CODER_* variables.
// A resume makes a plan of its own to read the providers' data sources, and without the
// variables those would give the template's defaults. So they are kept from plan to apply.
const coderPrefix = "CODER_"

// Coder keeps those variables in the directory's .terraform.
type Coder struct {
	Dir config.Dir
	Env config.Env
}

// InBuild tells a build from a workspace's shell or a pipeline that pushes
// templates. Those have CODER_* tokens too, which no file should keep.
func (c Coder) InBuild() bool {
	return c.Env.Get("CODER_WORKSPACE_TRANSITION") != "" || len(c.Env.Only("CODER_PARAMETER_")) > 0
}

type coderEnv struct {
	// Plan is the fingerprint of the plan file that the variables made.
	Plan string   `json:"plan"`
	Env  []string `json:"env"`
}

// Forget removes the variables of a plan that is spent.
func (c Coder) Forget(plan *planfile.File) {
	if path, _ := c.find(plan); path != "" {
		_ = os.Remove(path) // the next plan replaces one that stays
	}
}

// Keep stores the variables with which a build made the plan file out.
func (c Coder) Keep(out string, env config.Env) error {
	if !c.InBuild() {
		return nil
	}
	plan, err := os.ReadFile(c.Dir.Path(out))
	if err == nil {
		err = os.MkdirAll(c.Dir.Data, 0o755)
	}
	if err != nil {
		return err
	}
	data, _ := json.Marshal(coderEnv{state.Fingerprint(plan), env.Only(coderPrefix)}) // strings always encode
	// The file is named for the plan's path, so that planning again replaces it.
	name := "tfmend-plan-" + state.Fingerprint([]byte(c.Dir.Path(out))) + ".json"
	return state.WritePrivate(filepath.Join(c.Dir.Data, name), data)
}

// find returns the file that was kept for a plan, and its variables. It goes by the
// plan's content, since the plan may have been renamed.
func (c Coder) find(plan *planfile.File) (path string, env config.Env) {
	names, _ := fs.Glob(os.DirFS(c.Dir.Data), "tfmend-plan-*.json") // the pattern is valid
	for _, name := range names {
		var kept coderEnv
		path := filepath.Join(c.Dir.Data, name)
		if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &kept) == nil &&
			kept.Plan == state.Fingerprint(plan.Data) {
			return path, kept.Env
		}
	}
	return "", nil
}

// asPlanned gives env the variables that plan was made with, but for those that were renewed.
func (c Coder) asPlanned(env config.Env, plan *planfile.File, renewed config.Env) config.Env {
	path, kept := c.find(plan)
	if path == "" {
		return env
	}
	return env.Without(coderPrefix).With(kept.Only(coderPrefix)...).With(renewed.Only(coderPrefix)...)
}
