package tfcli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/mattn/go-shellwords"

	"tfmend/internal/shell"
	"tfmend/wrapper/internal/config"
)

// maxPiped limits a file that is held in memory.
const maxPiped = 64 << 20

// Pipes holds the files that flags name and that can be read only once, such as
// -var-file=<(sops -d prod.tfvars). A second attempt would find such a file empty,
// and plan with the variables' defaults. Each call gets its content through a new
// pipe, so that it never touches the disk.
type Pipes []*piped

type piped struct {
	// given is the path as the user wrote it, and path where a call finds the content.
	given, path string
	content     []byte
	// file stands for the descriptor that calls inherit.
	file    *os.File
	scratch func(name string) (string, error)
}

// HoldPipes reads those files. scratch returns a path in a private directory.
func HoldPipes(flags config.Flags, dir config.Dir, scratch func(name string) (string, error)) (Pipes, error) {
	var p Pipes
	for _, f := range flags.Only("var-file", "backend-config", "target-file", "exclude-file") {
		if !ReadsOnce(dir.Path(f.Value)) || p.Holds(f.Value) {
			continue
		}
		file, err := os.Open(dir.Path(f.Value))
		if err != nil {
			continue // Terraform reports it
		}
		content, err := io.ReadAll(io.LimitReader(file, maxPiped+1))
		_ = file.Close()
		if err == nil && len(content) > maxPiped {
			err = fmt.Errorf("it is larger than the limit of %d MiB for a pipe", maxPiped>>20)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read -%s=%s: %w", f.Name, f.Value, err)
		}
		p = append(p, &piped{given: f.Value, content: content, scratch: scratch})
	}
	return p, nil
}

// Holds reports whether the file that the user named so is held.
func (p Pipes) Holds(given string) bool {
	return slices.ContainsFunc(p, func(h *piped) bool { return h.given == given })
}

// renameIn is rename for the flags in TF_CLI_ARGS*.
func (h *piped) renameIn(env config.Env) config.Env {
	for name, value := range env.Only("TF_CLI_ARGS").Map() {
		if words, err := shellwords.Parse(value); err == nil && !slices.Equal(words, h.rename(words)) {
			env = env.With(name + "=" + shell.Quote(h.rename(words)...))
		}
	}
	return env
}

// rename puts the file's new path in the flags that name it.
func (h *piped) rename(args []string) []string {
	namesFile := func(flag string) bool {
		return strings.HasPrefix(flag, "-") &&
			(strings.HasSuffix(flag, "-file") || strings.HasSuffix(flag, "-backend-config"))
	}
	args = slices.Clone(args)
	for i, arg := range args {
		if flag, value, _ := strings.Cut(arg, "="); value == h.given && namesFile(flag) {
			args[i] = flag + "=" + h.path
		} else if arg == h.given && i > 0 && namesFile(args[i-1]) {
			args[i] = h.path
		}
	}
	return args
}
