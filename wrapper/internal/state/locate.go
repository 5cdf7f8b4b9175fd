// Package state finds a run's state, and holds the mechanism for reading and
// writing it safely: backed up first, under the backend's lock, and only if no
// one else wrote in between. Only packages repair and rescue call the methods that write.
package state

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Location is where a root module's state lives.
type Location struct {
	// Backend is the backend's type, "local" if none is configured.
	Backend   string
	Workspace string
	// Path is the state file of the local backend, and otherwise empty.
	Path string
	// Config is the backend's settings as JSON, credentials included.
	Config string
}

// Hosted reports whether runs execute remotely, out of tfmend's reach.
func (l Location) Hosted() bool { return l.Backend == "cloud" || l.Backend == "remote" }

func (l Location) String() string {
	if l.Path != "" {
		return l.Path
	}
	return fmt.Sprintf("workspace %q of the %s backend", l.Workspace, l.Backend)
}

// Locate reads what `terraform init` and `terraform workspace select` recorded
// in dataDir. workspace and path are TF_WORKSPACE and -state, or empty.
func Locate(dir, dataDir, workspace, path string) (Location, error) {
	var recorded struct {
		Backend struct {
			Type   string          `json:"type"`
			Config json.RawMessage `json:"config"`
		} `json:"backend"`
		Store *struct{} `json:"state_store"`
	}
	record := filepath.Join(dataDir, "terraform.tfstate")
	data, err := os.ReadFile(record)
	if err == nil && len(data) > 0 {
		err = json.Unmarshal(data, &recorded)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Location{}, fmt.Errorf("%s: %w", record, err)
	}
	workspace = Workspace(dataDir, workspace)
	l := Location{
		Backend: cmp.Or(recorded.Backend.Type, "local"), Workspace: workspace, Config: string(recorded.Backend.Config),
	}
	if recorded.Store != nil {
		l.Backend = "state_store"
	}
	if l.Backend != "local" {
		return l, nil
	}
	var local struct {
		Path         string `json:"path"`
		WorkspaceDir string `json:"workspace_dir"`
	}
	if config := recorded.Backend.Config; config != nil {
		if err := json.Unmarshal(config, &local); err != nil {
			return Location{}, fmt.Errorf("%s: %w", record, err)
		}
	}
	if workspace != "default" {
		local.Path = filepath.Join(cmp.Or(local.WorkspaceDir, "terraform.tfstate.d"), workspace, "terraform.tfstate")
	}
	if l.Path = cmp.Or(path, local.Path, "terraform.tfstate"); !filepath.IsAbs(l.Path) {
		l.Path = filepath.Join(dir, l.Path)
	}
	return l, nil
}

// Workspace returns the workspace in use: override, which is TF_WORKSPACE, or else the selected one.
func Workspace(dataDir, override string) string {
	if override != "" {
		return override
	}
	selected, _ := os.ReadFile(filepath.Join(dataDir, "environment")) // absent for the default
	return cmp.Or(strings.TrimSpace(string(selected)), "default")
}
