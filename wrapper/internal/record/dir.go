package record

import (
	"os"
	"path/filepath"
	"strings"
)

// DirName returns the name of a root module in a record: its path from the top of its
// Git checkout, which is the same on every machine. Outside a checkout it is the whole path.
func DirName(root string) string {
	// Terragrunt works in a copy below the unit's directory, and the copy may be a checkout itself.
	root, _, _ = strings.Cut(root, string(filepath.Separator)+".terragrunt-cache")
	for top := root; top != filepath.Dir(top); top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			name, _ := filepath.Rel(top, root) // root is below top
			return filepath.ToSlash(name)
		}
	}
	return filepath.ToSlash(root)
}
