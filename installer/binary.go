package installer

import (
	"bytes"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/go-version"
)

// A kind is what an executable turns out to be.
type kind string

const (
	native kind = "terraform" // a compiled program with no sign of being anything else
	self   kind = "tfmend"    // tfmend, or something that calls it
	shim   kind = "shim"      // a version manager: the directory decides what it runs
	other  kind = "other"     // a script or program that might run anything
)

// A binary is what is known of one executable. The exported fields are cached
// for as long as its stamp stays the same.
type binary struct {
	Stamp string `json:"stamp"`
	Kind  kind   `json:"kind"`
	// Probed is set once there is no need to run the executable again to ask for its version.
	Probed bool `json:"probed"`
	// Version is empty if the program did not tell, and always for a shim.
	Version string `json:"version,omitempty"`

	path   string // as found
	target string // with links resolved
}

// inspect identifies the executable at path without running it. For a CI
// action's wrapper, it returns the binary behind that.
func (in *Installer) inspect(path string) *binary {
	b := in.identify(path)
	if wrapped := b.wrapped(); wrapped != "" {
		return in.identify(wrapped)
	}
	return b
}

func (in *Installer) identify(path string) *binary {
	b := &binary{Kind: other, path: path, target: path}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		b.target = target
	}
	info, err := os.Stat(path)
	if err != nil {
		return b
	}
	if isThisExecutable(info) {
		b.Kind, b.Probed = self, true
		return b
	}
	b.Stamp = fmt.Sprintf("%s %d %d", b.target, info.Size(), info.ModTime().UnixNano())

	cached := binary{path: path, target: b.target}
	if data, err := os.ReadFile(in.home.cacheFile("binary", path)); err == nil &&
		json.Unmarshal(data, &cached) == nil && cached.Stamp == b.Stamp {
		return &cached
	}
	b.Kind = classify(path, b.target)
	b.Probed = b.Kind == self
	in.remember(b)
	return b
}

func (in *Installer) remember(b *binary) {
	if data, err := json.Marshal(b); err == nil {
		in.writeCache(in.home.cacheFile("binary", b.path), data)
	}
}

func isThisExecutable(info os.FileInfo) bool {
	path, err := os.Executable()
	if err != nil {
		return false
	}
	own, err := os.Stat(path)
	return err == nil && os.SameFile(own, info)
}

// classify judges an executable by its content and its path.
func classify(path, target string) kind {
	// Packagers' builds of Terraform often have no readable build information.
	build, err := buildinfo.ReadFile(path)
	switch {
	case err != nil:
	case build.Path == mainPackage:
		return self
	case build.Main.Path == "github.com/hashicorp/terraform", build.Main.Path == "github.com/opentofu/opentofu":
		return native
	case strings.HasPrefix(build.Main.Path, "github.com/tofuutils/tenv"):
		return shim
	}
	// These managers link every tool's name to one program of their own.
	switch strings.TrimSuffix(filepath.Base(target), ".exe") {
	case "mise", "aqua-proxy", "snap":
		return shim
	}
	script, isScript := readScript(path)
	switch {
	case filepath.Base(filepath.Dir(path)) == "shims", mentionsManager(script):
		return shim
	case isScript, err == nil:
		return other
	}
	return native
}

// readScript returns the start of the file at path, if it is a script.
func readScript(path string) (text []byte, ok bool) {
	const enough = 16 << 10 // several times the length of tfenv's shim
	file, err := os.Open(path)
	if err != nil {
		return nil, false
	}
	defer func() { _ = file.Close() }()
	text, _ = io.ReadAll(io.LimitReader(file, enough))
	ext := strings.ToLower(filepath.Ext(path))
	if !bytes.HasPrefix(text, []byte("#!")) && ext != ".bat" && ext != ".cmd" {
		return nil, false
	}
	return text, true
}

// mentionsManager errs towards yes: a script taken for a shim still works, and
// only has to be asked for its version more often.
func mentionsManager(text []byte) bool {
	signs := []string{"tfenv", "TFENV_", "TENV_", "tenv ", "asdf", "mise ", ".terraform-version", ".tool-versions"}
	for _, sign := range signs {
		if bytes.Contains(text, []byte(sign)) {
			return true
		}
	}
	return false
}

// isSelf reports whether running b would run tfmend.
func (b *binary) isSelf() bool {
	return b.Kind == self || b.Kind != native && cameThrough(b.path)
}

// terraform describes b to the caller. v may be nil.
func (b *binary) terraform(v *version.Version, why string) Terraform {
	tf := Terraform{Path: b.path, Why: why}
	if v != nil {
		tf.Version = v.String()
	}
	if b.Kind != native {
		tf.Env = []string{noteCall(b.path)}
	}
	return tf
}
