// Package tffiles lists the configuration files of a module, as Terraform finds them.
package tffiles

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// File is one configuration file.
type File struct {
	// Name has no directory.
	Name string
	// Override is set for a file whose blocks amend those of the others.
	Override bool
	// Tofu is set for a .tofu or .tofu.json file, which only OpenTofu reads.
	Tofu bool
}

// List returns the files in dir in the order in which they are read: by name, overrides last.
func List(dir string) ([]File, error) {
	entries, err := os.ReadDir(dir)
	var files, overrides []File
	for _, e := range entries {
		name := strings.TrimSuffix(e.Name(), ".json")
		switch ext := filepath.Ext(name); {
		case e.IsDir(), ext != ".tf" && ext != ".tofu", name[0] == '.':
		case strings.HasSuffix("_"+name, "_override"+ext):
			overrides = append(overrides, File{e.Name(), true, ext == ".tofu"})
		default:
			files = append(files, File{e.Name(), false, ext == ".tofu"})
		}
	}
	return slices.Concat(files, overrides), err
}
