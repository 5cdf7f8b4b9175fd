package installer

import (
	"bytes"
	"debug/buildinfo"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/hashicorp/go-version"
)

// Terraform is a binary that is ready to run.
type Terraform struct {
	Path string
	// Version is empty when it is unknown and was not needed.
	Version string
	// Why says which pin won and where the binary was found.
	Why string
	// Env holds KEY=value pairs that the caller must add when running Path.
	// It is empty for an ordinary Terraform binary.
	Env []string
}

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

func isThisExecutable(path string) bool {
	own, err := os.Executable()
	return err == nil && sameFile(own, path)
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

// In GitHub Actions, some programs named terraform copy all that Terraform prints
// into the job's outputs. tfmend must not run those, because its own calls print
// the state.

// wrapped returns the real binary if b is the wrapper of setup-terraform or
// setup-opentofu, and otherwise "". Each action moves the binary aside, to the
// same name with "-bin", and sets a variable to say so. Its wrapper also passes
// on no input, so a state push through it would hang.
func (b *binary) wrapped() string {
	if b.Kind == native || b.Kind == self {
		return ""
	}
	name := filepath.Base(b.target)
	if os.Getenv(strings.ToUpper(name)+"_CLI_PATH") == "" { // TERRAFORM_CLI_PATH or TOFU_CLI_PATH
		return ""
	}
	path, _ := exec.LookPath(b.target + "-bin")
	return path
}

// recordsOutput reports whether b is tenv's proxy in a GitHub job. Passing over
// it loses nothing, because tfmend reads tenv's pins and store itself.
func (b *binary) recordsOutput() bool {
	return b.Kind == shim && os.Getenv("GITHUB_OUTPUT") != "" &&
		exists(filepath.Join(filepath.Dir(b.target), "tenv"+filepath.Ext(b.target)))
}
