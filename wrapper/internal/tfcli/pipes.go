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
type Pipes struct {
	held    []*piped
	scratch func(name string) (string, error)
}

type piped struct {
	// given is the path as the user wrote it, and path where a call finds the content.
	given, path string
	content     []byte
	// file stands for the descriptor that calls inherit.
	file *os.File
}

// HoldPipes reads those files. scratch returns a path in a private directory.
func HoldPipes(flags config.Flags, dir config.Dir, scratch func(name string) (string, error)) (*Pipes, error) {
	p := &Pipes{scratch: scratch}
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
		p.held = append(p.held, &piped{given: f.Value, content: content})
	}
	return p, nil
}

// Holds reports whether the file that the user named so is held.
func (p *Pipes) Holds(given string) bool {
	return p != nil && slices.ContainsFunc(p.held, func(h *piped) bool { return h.given == given })
}

// Empty reports whether no file is held.
func (p *Pipes) Empty() bool { return p == nil || len(p.held) == 0 }

// feed fills the pipes afresh, and returns the call with their paths.
func (p *Pipes) feed(call Call) (Call, error) {
	if p == nil {
		return call, nil
	}
	for _, h := range p.held {
		if err := h.refill(p.scratch); err != nil {
			return call, fmt.Errorf("cannot pass %s on: %w", h.given, err)
		}
		if h.path == h.given {
			continue
		}
		call.Args = h.rename(call.Args)
		for name, value := range call.Env.Only("TF_CLI_ARGS").Map() {
			if words, err := shellwords.Parse(value); err == nil && strings.Contains(value, h.given) {
				call.Env = call.Env.With(name + "=" + shell.Quote(h.rename(words)...))
			}
		}
	}
	return call, nil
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
