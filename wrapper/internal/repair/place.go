package repair

import (
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/tidwall/gjson"

	"tfmend/wrapper/internal/state"
)

// CheckPlace fails unless Terraform's state commands still reach the state that a
// run worked on. Someone may have run init with another backend, before the apply
// of a saved plan or during any command. How the backend is reached may differ.
func (k *Keeper) CheckPlace(worked state.Location) error {
	now, err := state.Locate(k.tf.Dir.Root, k.tf.Dir.Data, k.Workspace, "")
	if err != nil {
		return fmt.Errorf("cannot tell which backend is in use: %w", err)
	}
	return samePlace(worked, now)
}

func samePlace(worked, now state.Location) error {
	switch {
	case worked.Workspace != now.Workspace:
		return fmt.Errorf("the run was for workspace %q of the backend, and %q is selected",
			worked.Workspace, now.Workspace)
	case worked.Backend != now.Backend:
		return fmt.Errorf("the run was for the %s backend, and the directory is initialised for %s",
			worked.Backend, now.Backend)
	}
	was, is := placeSettings(worked.Config), placeSettings(now.Config)
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(was)), slices.Sorted(maps.Keys(is))) {
		if was[name] != is[name] {
			return fmt.Errorf("the directory is initialised for another backend than the run's: its %s differs", name)
		}
	}
	return nil
}

// placeNames are the settings that say where a state is, in all of Terraform's backends.
// The others say how to reach it, and may differ between the plan's job and the apply's.
var placeNames = []string{
	"path", "workspace_dir", "address", "datacenter", "schema_name", "table_name",
	"bucket", "key", "prefix", "workspace_key_prefix", "region", "endpoint", "endpoints.s3", "storage_custom_endpoint",
	"storage_account_name", "container_name", "environment", "metadata_host",
	"secret_suffix", "namespace", "host", "config_path", "config_paths", "config_context", "config_context_cluster",
}

// placeSettings returns those settings by name. A null and an absent one are both empty.
func placeSettings(config string) map[string]string {
	settings := map[string]string{}
	for _, name := range placeNames {
		settings[name] = gjson.Get(config, name+"|@ugly").String()
	}
	// The pg backend's one setting holds the password too.
	if database, err := url.Parse(gjson.Get(config, "conn_str").Str); err == nil && database.Host != "" {
		settings["conn_str"] = database.Host + database.Path
	}
	return settings
}
