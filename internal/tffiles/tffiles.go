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
	var names []string
	for _, e := range entries {
		if !e.IsDir() {
			names = append(names, e.Name())
		}
	}
	return Among(names), err
}

// Among is [List] for the sorted names of files.
func Among(names []string) []File {
	var files, overrides []File
	for _, whole := range names {
		name := strings.TrimSuffix(whole, ".json")
		switch ext := filepath.Ext(name); {
		case ext != ".tf" && ext != ".tofu", name[0] == '.':
		case strings.HasSuffix("_"+name, "_override"+ext):
			overrides = append(overrides, File{whole, true, ext == ".tofu"})
		default:
			files = append(files, File{whole, false, ext == ".tofu"})
		}
	}
	return slices.Concat(files, overrides)
}
