package installer

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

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

// wrapsTfmend reports whether path is setup-terraform's wrapper, and has been set
// to run tfmend, as tfmend's own action does.
func (in *Installer) wrapsTfmend(path string) bool {
	return in.identify(path).wrapped() != "" &&
		in.identify(filepath.Join(os.Getenv("TERRAFORM_CLI_PATH"), "terraform-bin")).Kind == self
}

// recordsOutput reports whether b is tenv's proxy in a GitHub job. Passing over
// it loses nothing, because tfmend reads tenv's pins and store itself.
func (b *binary) recordsOutput() bool {
	return b.Kind == shim && os.Getenv("GITHUB_OUTPUT") != "" &&
		exists(filepath.Join(filepath.Dir(b.target), "tenv"+filepath.Ext(b.target)))
}
