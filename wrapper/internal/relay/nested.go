package relay

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"tfmend/internal/shell"
	"tfmend/wrapper/internal/config"
)

// Provisioners inherit TF_REATTACH_PROVIDERS. A Terraform that one of them runs must not see the relay's entries, or
// it would use another module's provider. A nested tfmend removes them, and for a plain Terraform a script does.

const (
	reattachVariable = "TF_REATTACH_PROVIDERS"
	// dirPrefix begins the name of the sidecar's directory.
	dirPrefix = "tfmend-relay"
)

// attach returns env with the sockets added to the user's own.
func attach(env config.Env, add sockets) (config.Env, error) {
	if len(add.Providers) == 0 {
		return nil, errors.New("no provider could be started")
	}
	all, own := map[string]json.RawMessage{}, env.Get(reattachVariable)
	_ = json.Unmarshal([]byte(own), &all) // Find has checked it, if it is set
	for source, address := range add.Providers {
		all[source], _ = json.Marshal(address) // it has only plain fields
	}
	text, _ := json.Marshal(all) // each entry is JSON already
	self, _ := os.Executable()   // then every program is taken for another
	tfmend, _ := os.Stat(self)
	for _, name := range []string{"terraform", "tofu"} {
		program, err := exec.LookPath(name)
		if found, _ := os.Stat(program); err != nil || os.SameFile(found, tfmend) {
			continue
		}
		script := fmt.Sprintf("#!/bin/sh\n[ \"$%[1]s\" != %[2]s ] || %[1]s=%[3]s\nexec %[4]s \"$@\"\n",
			reattachVariable, shell.Quote(string(text)), shell.Quote(own), shell.Quote(program))
		if err := os.WriteFile(filepath.Join(add.Dir, name), []byte(script), 0o700); err != nil {
			return nil, err
		}
		env = env.With("PATH=" + add.Dir + ":" + strings.TrimPrefix(env.Get("PATH"), add.Dir+":"))
	}
	return env.With(reattachVariable + "=" + string(text)), nil
}

// Detach removes from this process's environment what the relay of an outer tfmend has put there.
func Detach() {
	var all map[string]json.RawMessage
	if text := os.Getenv(reattachVariable); strings.Contains(text, dirPrefix) && json.Unmarshal([]byte(text), &all) == nil {
		maps.DeleteFunc(all, func(_ string, entry json.RawMessage) bool { return strings.Contains(string(entry), dirPrefix) })
		rest, _ := json.Marshal(all) // it was just decoded
		if _ = os.Setenv(reattachVariable, string(rest)); len(all) == 0 {
			_ = os.Unsetenv(reattachVariable)
		}
	}
	if path := os.Getenv("PATH"); strings.Contains(path, dirPrefix) {
		dirs := slices.DeleteFunc(filepath.SplitList(path), func(dir string) bool {
			return strings.HasPrefix(filepath.Base(filepath.Dir(dir)), dirPrefix)
		})
		_ = os.Setenv("PATH", strings.Join(dirs, string(os.PathListSeparator)))
	}
}
