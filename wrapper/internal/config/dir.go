package config

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"

	"tfmend/internal/shell"
)

// Dir is a root module.
type Dir struct {
	// Root is the module's directory, and Data its .terraform. Both are absolute.
	Root, Data string
	// Chdir is the user's -chdir, or "".
	Chdir string
}

// FindDir returns the directory that -chdir and TF_DATA_DIR lead to from this process's.
func FindDir(chdir, dataDir string) Dir {
	// Terraform resolves ".." from where a link leads, not from the path by which
	// the shell came. If the directory cannot be read, Terraform will say why.
	cwd, _ := os.Getwd()
	d := Dir{Root: resolved(cwd), Chdir: chdir}
	if chdir != "" {
		d.Root = resolved(d.Path(chdir))
	}
	d.Data = d.Path(cmp.Or(dataDir, ".terraform"))
	return d
}

func resolved(path string) string {
	real, _ := filepath.EvalSymlinks(path)
	return cmp.Or(real, path)
}

// Path resolves a path as Terraform does, after -chdir.
func (d Dir) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(d.Root, name)
}

// Args puts the user's -chdir before a subcommand. Changing the child's
// directory instead would change path.cwd.
func (d Dir) Args(args ...string) []string {
	if d.Chdir == "" {
		return args
	}
	return append([]string{"-chdir=" + d.Chdir}, args...)
}

// CommandLine writes a Terraform command for the user to run.
func (d Dir) CommandLine(args ...string) string {
	return "terraform " + shell.Quote(d.Args(args...)...)
}

// ErroredFile is where Terraform leaves a state that it could not save.
const ErroredFile = "errored.tfstate"

// ErroredState returns nil if there is no [ErroredFile].
func (d Dir) ErroredState() fs.FileInfo {
	info, err := os.Stat(d.Path(ErroredFile))
	if err != nil {
		return nil
	}
	return info
}
