package recovery

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"

	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/workdir"
)

// Coder gives a workspace's parameters and tokens to the plan alone, as CODER_* variables.
// A resume makes a plan of its own to read the providers' data sources, and without the
// variables those would give the template's defaults. So they are kept from plan to apply.
const coderPrefix = "CODER_"

// coder keeps those variables in the directory's .terraform.
type coder struct {
	dir workdir.Dir
	env cmdline.Env
}

// inBuild tells a build from a workspace's shell or a pipeline that pushes
// templates. Those have CODER_* tokens too, which no file should keep.
func (c coder) inBuild() bool {
	return c.env.Get("CODER_WORKSPACE_TRANSITION") != "" || len(c.env.Only("CODER_PARAMETER_")) > 0
}

type coderEnv struct {
	// Plan is the fingerprint of the plan file that the variables made.
	Plan string   `json:"plan"`
	Env  []string `json:"env"`
}

// keepVariables stores the variables after a plan, and removes them once that plan is spent.
func (c coder) keepVariables(job Job, first, last Attempt) error {
	if job.Observe {
		return nil
	}
	if saved, _ := job.SavedPlan(); saved != nil && (first.gotToWork() || !last.Failed()) {
		if path, _ := c.find(saved); path != "" {
			_ = os.Remove(path) // the next plan replaces one that stays
		}
	}
	out := job.Command.Flags.Value("out")
	if job.Command.Name != "plan" || out == "" || last.Failed() || !c.inBuild() {
		return nil
	}
	plan, err := os.ReadFile(c.dir.Path(out))
	if err == nil {
		err = os.MkdirAll(c.dir.Data, 0o755)
	}
	if err != nil {
		return err
	}
	data, _ := json.Marshal(coderEnv{state.Fingerprint(plan), last.Call.Env.Only(coderPrefix)}) // strings always encode
	// The file is named for the plan's path, so that planning again replaces it.
	name := "tfmend-plan-" + state.Fingerprint([]byte(c.dir.Path(out))) + ".json"
	return state.WritePrivate(filepath.Join(c.dir.Data, name), data)
}

// find returns the file that was kept for a plan, and its variables. It goes by the
// plan's content, since the plan may have been renamed.
func (c coder) find(plan *planfile.File) (path string, env cmdline.Env) {
	names, _ := fs.Glob(os.DirFS(c.dir.Data), "tfmend-plan-*.json") // the pattern is valid
	for _, name := range names {
		var kept coderEnv
		path := filepath.Join(c.dir.Data, name)
		if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &kept) == nil &&
			kept.Plan == state.Fingerprint(plan.Data) {
			return path, kept.Env
		}
	}
	return "", nil
}

// asPlanned gives env the variables that plan was made with, but for those that were renewed.
func (c coder) asPlanned(env cmdline.Env, plan *planfile.File, renewed cmdline.Env) cmdline.Env {
	path, kept := c.find(plan)
	if path == "" {
		return env
	}
	return env.Without(coderPrefix).With(kept.Only(coderPrefix)...).With(renewed.Only(coderPrefix)...)
}
