package state

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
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

// LockEndsWithSession reports whether the backend frees a lock by itself once its holder has gone.
// PostgreSQL does when the connection ends, and Consul within about 35 seconds.
func (l Location) LockEndsWithSession() bool { return l.Backend == "pg" || l.Backend == "consul" }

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
	configured := gjson.Get(l.Config, "path").String()
	if workspace != "default" {
		parent := cmp.Or(gjson.Get(l.Config, "workspace_dir").String(), "terraform.tfstate.d")
		configured = filepath.Join(parent, workspace, "terraform.tfstate")
	}
	if l.Path = cmp.Or(path, configured, "terraform.tfstate"); !filepath.IsAbs(l.Path) {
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

// CheckSame fails unless now is the state at l, which a run worked on. The backend's credentials may differ.
func (l Location) CheckSame(now Location) error {
	switch {
	case l.Workspace != now.Workspace:
		return fmt.Errorf("the run was for workspace %q of the backend, and %q is selected", l.Workspace, now.Workspace)
	case l.Backend != now.Backend:
		return fmt.Errorf("the run was for the %s backend, and the directory is initialised for %s",
			l.Backend, now.Backend)
	}
	was, is := l.Settings(), now.Settings()
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(was)), slices.Sorted(maps.Keys(is))) {
		if was[name] != is[name] {
			return fmt.Errorf("the directory is initialised for another backend than the run's: its %s differs", name)
		}
	}
	return nil
}

// SurelyDiffers reports whether two locations cannot be the same state. One server can go by many names,
// and a setting that is left out may come from the environment, so neither shows a difference.
func (l Location) SurelyDiffers(other Location) bool {
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	ours, theirs := l.Settings(), other.Settings()
	return l.Backend != other.Backend || differ(urlPath(ours["address"]), urlPath(theirs["address"])) ||
		slices.ContainsFunc(stateNames, func(name string) bool { return differ(ours[name], theirs[name]) })
}

func urlPath(address string) string {
	if u, err := url.Parse(address); err == nil {
		return u.Path
	}
	return ""
}

// These are the settings that say where a state is, in all of Terraform's backends: its name on a server, and the
// server. The others say how to sign in, and may differ between the plan's job and the apply's.
var (
	stateNames = []string{
		"path", "schema_name", "table_name", "bucket", "key", "prefix", "storage_account_name", "container_name",
		"secret_suffix", "namespace",
	}
	serverNames = []string{
		"workspace_dir", "workspace_key_prefix", "address", "datacenter", "region", "endpoint", "endpoints.s3",
		"storage_custom_endpoint", "environment", "metadata_host",
		"host", "config_path", "config_paths", "config_context", "config_context_cluster",
	}
)

// Settings returns those of the backend's settings that are set and that say where the state is.
func (l Location) Settings() map[string]string {
	settings := map[string]string{}
	for _, name := range slices.Concat(stateNames, serverNames) {
		if value := gjson.Get(l.Config, name+"|@ugly").String(); value != "" {
			settings[name] = value
		}
	}
	// The pg backend's one setting holds the password too.
	if database, err := url.Parse(gjson.Get(l.Config, "conn_str").Str); err == nil && database.Host != "" {
		settings["conn_str"] = database.Host + database.Path
	}
	return settings
}
