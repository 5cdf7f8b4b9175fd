// Package installer gives a directory the Terraform that it asks for. [Installer.Find] does that in
// three steps.
//
// First it finds the pin: the setting that asks for a version. People bring their pins from tfenv, tenv,
// asdf, mise and tfswitch, so each manager's variables and files are read, in the one order that
// sources.go gives. A pin comes with a checkout, so only a version is ever taken from it.
//
// Then it looks on the machine: on PATH, in TFMEND_HOME, and among the versions that those managers
// have installed. tfmend is itself called terraform, so it must pass over its own copies and the
// scripts that call them; loop.go says how.
//
// Only then does it download. The checksums must be signed, the archive must match them, and the new
// binary must report the wanted version before one rename puts it in TFMEND_HOME.
//
// Find runs before every command, even fmt. So what it learns of a binary is cached, and after the first
// run it reads only a few small files: it starts no process and makes no network call.
package installer

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"
)

// Config holds the raw values of the settings. An empty one means the default.
// The version managers' other variables are read from the environment.
type Config struct {
	Terraform    string // TFMEND_TERRAFORM
	Version      string // TFMEND_VERSION
	TfenvVersion string // TFENV_TERRAFORM_VERSION
	Home         string // TFMEND_HOME
	Mirror       string // TFMEND_MIRROR
	MirrorKey    string // TFMEND_MIRROR_KEY

	// Notify receives one-line announcements and warnings. It may be nil.
	Notify func(message string)
	// Progress is a terminal on which to draw download progress, or nil.
	Progress io.Writer
	// Log may be nil.
	Log *zap.Logger
}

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

// Installer finds and installs Terraform.
type Installer struct {
	start     string // the working directory at New; relative paths start here
	terraform string // TFMEND_TERRAFORM, absolute
	envPin    *pin   // from Config.Version or Config.TfenvVersion, or nil
	home      home
	mirror    mirror
	offline   bool // the mirror is not to be asked

	notify   func(string)
	progress io.Writer
	log      *zap.Logger
}

// New checks the settings. It opens none of the files that they name.
func New(cfg Config) (*Installer, error) {
	// Without a working directory, paths stay relative and Terraform gets to
	// report the problem in its own words.
	start, _ := os.Getwd()
	in := &Installer{start: start, notify: cfg.Notify, progress: cfg.Progress, log: cfg.Log}
	if in.notify == nil {
		in.notify = func(string) {}
	}
	if in.log == nil {
		in.log = zap.NewNop()
	}
	in.terraform = in.abs(cfg.Terraform)

	in.home = home(in.abs(cfg.Home))
	if in.home == "" {
		if cache, err := os.UserCacheDir(); err == nil {
			in.home = home(filepath.Join(cache, "tfmend"))
		}
	}

	var err error
	if in.mirror, err = chooseMirror(cfg.Mirror); err != nil {
		return nil, err
	}
	in.mirror.keyFile = in.abs(cfg.MirrorKey)

	// tfenv's variable belongs to another tool, so it is only judged when used.
	switch {
	case strings.TrimSpace(cfg.Version) != "":
		in.envPin, err = parsePin(cfg.Version, "TFMEND_VERSION")
	case strings.TrimSpace(cfg.TfenvVersion) != "" && cfg.Terraform == "":
		in.envPin, err = parseTfenvPin(cfg.TfenvVersion, "TFENV_TERRAFORM_VERSION")
	}
	if err != nil {
		return nil, err
	}
	return in, nil
}

// abs anchors a path at the starting directory. An empty path stays empty.
func (in *Installer) abs(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(in.start, path)
}

// physical returns the directory that Terraform is in after changing to dir.
// Links are resolved before "..", which filepath.Join would cancel lexically.
func (in *Installer) physical(dir string) string {
	if !filepath.IsAbs(dir) && in.start != "" {
		dir = in.start + string(filepath.Separator) + dir
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	return filepath.Clean(dir)
}

func (in *Installer) notifyf(format string, args ...any) {
	in.notify(fmt.Sprintf(format, args...))
}

// shorten bounds text of unknown origin before it goes into a message.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
