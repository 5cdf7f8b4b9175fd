package installer

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// A source is a place that can ask for a version. It returns a nil pin if it says nothing about Terraform.
type source func() (*pin, error)

// firstOf asks sources in order, until one has a pin.
func firstOf(sources ...source) (*pin, error) {
	for _, ask := range sources {
		if p, err := ask(); p != nil || err != nil {
			return p, err
		}
	}
	return nil, nil
}

func fromVariable(read reader, name string) source {
	return func() (*pin, error) {
		if text := strings.TrimSpace(os.Getenv(name)); text != "" {
			return read(text, name)
		}
		return nil, nil
	}
}

// fromFiles gives the pin in the first of paths that has one.
func fromFiles(read reader, paths ...string) source {
	return func() (*pin, error) {
		for _, path := range paths {
			if !filepath.IsAbs(path) || !exists(path) { // see inHome
				continue
			}
			text, err := readText(path)
			if err != nil {
				return nil, err
			}
			if p, err := read(text, path); p != nil || err != nil {
				return p, err
			}
		}
		return nil, nil
	}
}

// A search is one pass through the sources, on behalf of one directory.
type search struct {
	dir string
	// module gives what the directory's configuration allows, or nil. That takes
	// reading every file of the module, so it is done once, and only if needed.
	module           func() *pin
	miseEnvironments []string
	ruledOut         string // the global choices that the module forbids, for messages
}

func newSearch(dir string) *search {
	return &search{dir: dir, module: sync.OnceValue(func() *pin { return requiredPin(dir) })}
}

// pin returns the first pin that applies, which may be "unpinned". own is the one given to tfmend
// itself, or nil. TFMEND_TERRAFORM comes before them all, but names a binary and not a version.
func (s *search) pin(own *pin) (*pin, error) {
	p, err := firstOf(
		func() (*pin, error) { return own, nil },
		fromVariable(readTfenvPin, "TFENV_TERRAFORM_VERSION"),
		fromVariable(readAsdfList, "ASDF_TERRAFORM_VERSION"),
		fromVariable(readMiseList, "MISE_TERRAFORM_VERSION"),
		fromVariable(readTfswitchVariable, "TF_VERSION"),

		s.findMiseEnvironments,
		s.nearest(s.pinFileIn),
		fromFiles(readOneVersion, inHome(".terraform-version"), inHome(".tfswitchrc")),

		s.globalChoice,
		func() (*pin, error) { return s.module(), nil },

		// tfswitch takes its default only where the module says nothing.
		fromVariable(readTfswitchVariable, "TF_DEFAULT_VERSION"),
		s.nearest(func(dir string) (*pin, error) {
			return s.fromProject(dir, readTfswitch("default-version"), filepath.Join(dir, tfswitchConfig))()
		}),
		fromFiles(readTfswitch("default-version"), inHome(tfswitchConfig)),
	)
	if err != nil {
		return nil, err
	}
	explained := *s.complete(cmp.Or(p, &pin{origin: "no version is pinned"}))
	explained.origin += s.ruledOut
	return &explained, nil
}

// findMiseEnvironments prepares for the sources that read mise's files. It never gives a pin.
func (s *search) findMiseEnvironments() (_ *pin, err error) {
	s.miseEnvironments, err = miseEnvironments(s.dir)
	return nil, err
}

// nearest looks in the directory, and then in each one above it.
func (s *search) nearest(lookIn func(dir string) (*pin, error)) source {
	return func() (*pin, error) {
		for dir := range upFrom(s.dir) {
			if p, err := lookIn(dir); p != nil || err != nil {
				return p, err
			}
		}
		return nil, nil
	}
}

func (s *search) pinFileIn(dir string) (*pin, error) {
	return firstOf(
		fromFiles(readOneVersion, under(dir, ".terraform-version", ".tfswitchrc")...),
		s.fromProject(dir, readTfswitch("version"), filepath.Join(dir, tfswitchConfig)),
		s.fromProject(dir, readMise, miseProjectFiles(dir, s.miseEnvironments)...),
		s.fromProject(dir, readToolVersions, filepath.Join(dir, toolVersionsName())),
	)
}

// fromProject is fromFiles for paths in dir, less the managers' global files. The way up from
// a checkout often passes the home directory, where such a file looks like any project's.
func (s *search) fromProject(dir string, read reader, paths ...string) source {
	return func() (*pin, error) {
		for _, path := range paths {
			if !exists(path) || s.isGlobal(dir, path) {
				continue
			}
			if p, err := fromFiles(read, path)(); p != nil || err != nil {
				return p, err
			}
		}
		return nil, nil
	}
}

// isGlobal reports whether a file found in dir holds a manager's global choice.
func (s *search) isGlobal(dir, path string) bool {
	if !sameFile(dir, inHome()) {
		return false
	}
	globals := append(under(dir, toolVersionsName(), tfswitchConfig), miseGlobalFiles(dir, s.miseEnvironments)...)
	return slices.Contains(globals, path)
}

// globalChoice returns a manager's choice for the whole machine. That is meant
// for no module in particular, so it yields to one that forbids it.
func (s *search) globalChoice() (*pin, error) {
	var tfenvFiles []string
	for _, root := range tfenvRoots() {
		tfenvFiles = append(tfenvFiles, filepath.Join(root, "version"))
	}
	choices := []struct {
		managers string
		ask      source
	}{
		{"tfenv", fromFiles(readOneVersion, tfenvFiles...)},
		{"tenv", fromVariable(readTfenvPin, "TFENV_TERRAFORM_DEFAULT_VERSION")},
		{"tenv", fromFiles(readOneVersion, filepath.Join(tenvStore().dir, "version"))},
		{"tenv", fromVariable(readTfenvPin, "TFENV_TERRAFORM_DEFAULT_CONSTRAINT")},
		{"tenv", fromFiles(readOneVersion, filepath.Join(tenvStore().dir, "constraint"))},
		{"mise", fromFiles(readMise, miseGlobalFiles(inHome(), s.miseEnvironments)...)},
		{"asdf mise", fromFiles(readToolVersions, inHome(toolVersionsName()))},
		{"tfswitch", fromFiles(readTfswitch("version"), inHome(tfswitchConfig))},
	}
	var fallback *pin
	for _, choice := range choices {
		p, err := choice.ask()
		if err != nil {
			return nil, err
		}
		if p == nil {
			continue
		}
		p = s.complete(p)
		switch allowed := p.within(s.module()); {
		case allowed == nil:
			s.ruledOut += "; " + p.origin + ", which the module rules out"
		case slices.ContainsFunc(strings.Fields(choice.managers), isOnPath):
			return allowed, nil
		case fallback == nil:
			// People who change managers leave the old one's files behind. So this
			// choice counts only if no manager on PATH has made another.
			fallback = allowed
		}
	}
	return fallback, nil
}

// complete fills in the keywords that refer to the module's required_version.
func (s *search) complete(p *pin) *pin {
	if p.strategy != latestAllowed && p.strategy != minRequired || p.pattern != nil || p.fromModule {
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
