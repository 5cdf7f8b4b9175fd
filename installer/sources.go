package installer

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A source is one variable or file that can choose a version.
type source struct {
	// read returns nil if the source says nothing about Terraform.
	read func() (*pin, error)
	// globalFor names the managers whose global choice this is, if it is one. Such
	// a choice is meant for no module in particular, so it yields to one that forbids it.
	globalFor []string
}

func binding(read func() (*pin, error)) source { return source{read: read} }

func global(read func() (*pin, error), managers ...string) source {
	return source{read, managers}
}

// sources lists every source in order of precedence. TFMEND_TERRAFORM comes
// before them all, but names a binary and not a version.
func (in *Installer) sources(s *search) []source {
	return []source{
		binding(func() (*pin, error) { return in.envPin, nil }), // TFMEND_VERSION, TFENV_TERRAFORM_VERSION
		binding(variable("ASDF_TERRAFORM_VERSION", parseToolVersionList)),
		binding(variable("MISE_TERRAFORM_VERSION", parseMiseList)),
		binding(tfswitchVariable("TF_VERSION")),

		binding(s.findMiseEnvironments),
		binding(s.nearest(
			file{named(".terraform-version"), readOneVersion},
			file{named(".tfswitchrc"), readOneVersion},
			file{named(tfswitchConfig), readTfswitch("version")},
			file{s.miseProjectFiles, readMise},
			file{toolVersionsFile, readToolVersions},
		)),
		binding(s.inHome(file{named(".terraform-version"), readOneVersion})),
		binding(s.inHome(file{named(".tfswitchrc"), readOneVersion})),

		global(s.inHome(file{tfenvGlobalFiles, readOneVersion}), "tfenv"),
		global(variable("TFENV_TERRAFORM_DEFAULT_VERSION", parseTfenvPin), "tenv"),
		global(s.inHome(file{tenvFile("version"), readOneVersion}), "tenv"),
		global(variable("TFENV_TERRAFORM_DEFAULT_CONSTRAINT", parseTfenvPin), "tenv"),
		global(s.inHome(file{tenvFile("constraint"), readOneVersion}), "tenv"),
		global(s.inHome(file{s.miseGlobalFiles, readMise}), "mise"),
		global(s.inHome(file{toolVersionsFile, readToolVersions}), "asdf", "mise"),
		global(s.inHome(file{named(tfswitchConfig), readTfswitch("version")}), "tfswitch"),

		binding(func() (*pin, error) { return s.module(), nil }),

		// tfswitch takes its default only where the module says nothing.
		binding(tfswitchVariable("TF_DEFAULT_VERSION")),
		binding(s.nearest(file{named(tfswitchConfig), readTfswitch("default-version")})),
		binding(s.inHome(file{named(tfswitchConfig), readTfswitch("default-version")})),
	}
}

// pinFor returns the first pin that applies to dir, which may be "unpinned".
func (in *Installer) pinFor(dir string) (*pin, error) {
	var (
		s        = newSearch(dir)
		chosen   *pin
		ruledOut string
	)
	for _, source := range in.sources(s) {
		if chosen != nil && source.globalFor == nil {
			break
		}
		p, err := source.read()
		if err != nil {
			return nil, err
		}
		if p == nil {
			continue
		}
		p = s.complete(p)
		if source.globalFor == nil {
			chosen = p
			break
		}
		allowed := p.within(s.module())
		if allowed == nil {
			ruledOut += "; " + p.origin + ", which the module rules out"
			continue
		}
		if slices.ContainsFunc(source.globalFor, isOnPath) {
			chosen = allowed
			break
		}
		// People who change managers leave the old one's files behind. So this
		// choice counts only if no manager on PATH has made another.
		chosen = cmp.Or(chosen, allowed)
	}
	explained := *cmp.Or(chosen, &pin{origin: "no version is pinned"})
	explained.origin += ruledOut
	return &explained, nil
}

func variable(name string, parse func(text, source string) (*pin, error)) func() (*pin, error) {
	return func() (*pin, error) {
		if text := strings.TrimSpace(os.Getenv(name)); text != "" {
			return parse(text, name)
		}
		return nil, nil
	}
}

// nearest looks in the directory and then in each one above it. Within one
// directory, the files are in order of precedence.
func (s *search) nearest(files ...file) func() (*pin, error) {
	return func() (*pin, error) {
		for dir := range upFrom(s.dir) {
			for _, f := range files {
				for _, path := range f.paths(dir) {
					if !exists(path) || s.isGlobal(dir, path) {
						continue
					}
					if p, err := f.load(path); p != nil || err != nil {
						return p, err
					}
				}
			}
		}
		return nil, nil
	}
}

// inHome reads a file whose path follows from the user's home directory.
func (s *search) inHome(f file) func() (*pin, error) {
	return func() (*pin, error) {
		for _, path := range f.paths(s.home) {
			// With no home directory the path is relative, which is to say inside the checkout.
			if !filepath.IsAbs(path) {
				continue
			}
			if p, err := f.load(path); p != nil || err != nil {
				return p, err
			}
		}
		return nil, nil
	}
}

func named(name string) func(dir string) []string {
	return func(dir string) []string { return []string{filepath.Join(dir, name)} }
}

func toolVersionsFile(dir string) []string {
	return named(cmp.Or(
		os.Getenv("ASDF_TOOL_VERSIONS_FILENAME"),
		os.Getenv("ASDF_DEFAULT_TOOL_VERSIONS_FILENAME"),
		os.Getenv("MISE_DEFAULT_TOOL_VERSIONS_FILENAME"),
		".tool-versions"))(dir)
}
