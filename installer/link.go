package installer

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/hashicorp/hc-install/product"
)

// Link makes dir hold a terraform that is this executable, and returns its
// path. It replaces another tfmend, and nothing else.
func Link(dir string) (string, error) {
	own, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, product.Terraform.BinaryName())
	if _, err := os.Lstat(path); err == nil {
		if sameFile(own, path) {
			return path, nil
		}
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || classify(path, path) != self {
			return "", fmt.Errorf("%s exists and is not tfmend; choose another directory, or remove it", path)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// With a rename, a command that starts meanwhile finds one or the other.
	staged := path + "." + rand.Text()
	if err = os.Symlink(own, staged); err != nil && runtime.GOOS == "windows" {
		err = os.Link(own, staged) // needs no privilege
	}
	if err == nil {
		err = os.Rename(staged, path)
	}
	if err != nil {
		_ = os.Remove(staged)
		return "", fmt.Errorf("cannot make %s: %w", path, err)
	}
	return path, nil
}
