package installer

import (
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// A search is one pass through the sources, on behalf of one directory.
type search struct {
	dir  string
	home string // the user's, or empty
	// module gives what the directory's configuration allows, or nil. That takes
	// reading every file of the module, so it is done once, and only if needed.
	module func() *pin
	// miseEnvironments select further files of mise's, such as mise.ci.toml. The last wins.
	miseEnvironments []string
}

func newSearch(dir string) *search {
	home, _ := os.UserHomeDir()
	return &search{dir: dir, home: home, module: sync.OnceValue(func() *pin {
		module, terragrunt := modulePin(dir), terragruntPin(dir)
		if terragrunt == nil {
			return module
		}
		if both := terragrunt.within(module); both != nil {
			return both
		}
		return module
	})}
}

// complete fills in the keywords that refer to the module's required_version.
func (s *search) complete(p *pin) *pin {
	if p.strategy != latestAllowed && p.strategy != minRequired || p.pattern != nil {
		return p
	}
	switch {
	case s.module() == nil && p.strategy == minRequired:
		// With no required_version the keyword would choose the oldest release of all, which no one
		// means. This is not an error, so that a module too broken to parse still reaches Terraform.
		return &pin{origin: p.origin + ", but no " + requiredVersion + " was found"}
	case s.module() == nil:
		return p
	}
	completed := *s.module()
	if completed.strategy != exactly {
		completed.strategy = p.strategy
	}
	completed.own = p.own
	completed.origin = p.origin + ", and " + completed.origin
	return &completed
}

// isGlobal reports whether a file found in dir holds a manager's global choice.
// The way up from a checkout often passes the home directory, where such a file
// looks like any project's.
func (s *search) isGlobal(dir, path string) bool {
	here, err := os.Stat(dir)
	if err != nil {
		return false
	}
	if home, err := os.Stat(s.home); err != nil || !os.SameFile(here, home) {
		return false
	}
	globals := slices.Concat(toolVersionsFile(dir), named(tfswitchConfig)(dir), s.miseGlobalFiles(dir))
	return slices.Contains(globals, path)
}

// upFrom yields dir, and then each directory above it.
func upFrom(dir string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for at := dir; yield(at) && filepath.Dir(at) != at; {
			at = filepath.Dir(at)
		}
	}
}
