package repair

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/state"
)

// CheckPlace fails unless Terraform's state commands still reach the state that a
// run worked on. Someone may have run init with another backend, before the apply
// of a saved plan or during any command. The backend's credentials may differ.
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
		return fmt.Errorf("the run was for workspace %q of the backend, and %q is selected", worked.Workspace, now.Workspace)
	case worked.Backend != now.Backend:
		return fmt.Errorf("the run was for the %s backend, and the directory is initialised for %s", worked.Backend, now.Backend)
	}
	was, is := placeSettings(worked.Config), placeSettings(now.Config)
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(was)), slices.Sorted(maps.Keys(is))) {
		if was[name] != is[name] {
			return fmt.Errorf("the directory is initialised for another backend than the run's: its %s differs", name)
		}
	}
	return nil
}

// placeSettings lists the backend's settings by path, without its credentials and without nulls.
func placeSettings(config string) map[string]string {
	settings := map[string]string{}
	var walk func(path string, value gjson.Result)
	walk = func(path string, value gjson.Result) {
		if value.Type != gjson.JSON {
			settings[path] = value.String()
			return
		}
		value.ForEach(func(key, inner gjson.Result) bool {
			if !credentials.Named(key.String()) {
				walk(strings.TrimPrefix(path+"."+key.String(), "."), inner)
			}
			return true
		})
	}
	walk("", gjson.Parse(config))
	return settings
}
