package installer

import (
	"context"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
)

// Candidate is a terraform on PATH.
type Candidate struct {
	Path string
	// Version is empty for tfmend, a version manager, or a program that does not tell.
	Version string
	// Self is set for tfmend: a copy, a link, or a script that calls it.
	Self bool
}

// OnPath lists every terraform on PATH, in order.
func (in *Installer) OnPath() []Candidate {
	var all []Candidate
	for path := range pathBinaries("terraform") {
		b := in.inspect(path)
		if !b.Probed {
			in.probe(context.Background(), b)
		}
		all = append(all, Candidate{Path: path, Version: b.Version, Self: b.isSelf() || in.wrapsTfmend(path)})
	}
	return all
}

func isOnPath(program string) bool {
	for range pathBinaries(program) {
		return true
	}
	return false
}

// pathBinaries yields each executable with the given name on PATH. Relative
// entries are left out: they would let a checkout supply the binary.
func pathBinaries(program string) iter.Seq[string] {
	return func(yield func(string) bool) {
		seen := map[string]bool{}
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			name := filepath.Join(dir, program)
			if !filepath.IsAbs(name) || seen[name] {
				continue
			}
			seen[name] = true
			if path, err := exec.LookPath(name); err == nil && !yield(path) {
				return
			}
		}
	}
}
