package state

import (
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/tidwall/gjson"
)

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
