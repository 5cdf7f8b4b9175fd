package installer

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

// A source is one place that can choose a version.
type source struct {
	standing standing
	// read returns nil if the source says nothing about Terraform.
	read func(*search) (*pin, error)
}

// A standing says how much weight a source's choice has.
type standing int

const (
	binding standing = iota // it is followed, whatever the module requires
	global                  // it is meant for no module in particular, so it yields to one that forbids it
)

// sources lists every source in order of precedence. TFMEND_TERRAFORM comes
// before them all, but names a binary and not a version.
func (in *Installer) sources() []source {
	return []source{
		{binding, func(*search) (*pin, error) { return in.envPin, nil }}, // TFMEND_VERSION, TFENV_TERRAFORM_VERSION
		{binding, variable("ASDF_TERRAFORM_VERSION", parseToolVersionList)},
		{binding, variable("MISE_TERRAFORM_VERSION", parseMiseList)},
		{binding, tfswitchVariable("TF_VERSION")},

		{binding, nearest(
			file{named(".terraform-version"), readOneVersion},
			file{named(".tfswitchrc"), readOneVersion},
			file{named(tfswitchConfig), readTfswitch("version")},
			file{miseProjectFiles, readMise},
			file{toolVersionsFile, readToolVersions},
		)},
		{binding, inHome(file{named(".terraform-version"), readOneVersion})},
		{binding, inHome(file{named(".tfswitchrc"), readOneVersion})},

		{global, inHome(file{tfenvGlobalFiles, readOneVersion})},
		{global, variable("TFENV_TERRAFORM_DEFAULT_VERSION", parsePin)},
		{global, inHome(file{tenvFile("version"), readOneVersion})},
		{global, variable("TFENV_TERRAFORM_DEFAULT_CONSTRAINT", parsePin)},
		{global, inHome(file{tenvFile("constraint"), readOneVersion})},
		{global, inHome(file{miseGlobalFiles, readMise})},
		{global, inHome(file{toolVersionsFile, readToolVersions})},
		{global, inHome(file{named(tfswitchConfig), readTfswitch("version")})},

		{binding, func(s *search) (*pin, error) { return s.module(), nil }},

		// tfswitch takes its default only where the module says nothing.
		{binding, tfswitchVariable("TF_DEFAULT_VERSION")},
		{binding, nearest(file{named(tfswitchConfig), readTfswitch("default-version")})},
		{binding, inHome(file{named(tfswitchConfig), readTfswitch("default-version")})},
	}
}

// pinFor returns the first pin that applies to dir, which may be "unpinned".
func (in *Installer) pinFor(dir string) (*pin, error) {
	s := newSearch(dir)
	var passedOver string
	for _, source := range in.sources() {
		p, err := source.read(s)
		if err != nil {
			return nil, err
		}
		if p == nil {
			continue
		}
		p = s.complete(p)
		if source.standing == global {
			allowed := p.within(s.module())
			if allowed == nil {
				passedOver += ", which rules out what " + p.origin
				continue
			}
			p = allowed
		}
		chosen := *p
		chosen.origin += passedOver
		return &chosen, nil
	}
	return &pin{origin: "no version is pinned"}, nil
}

func variable(name string, parse func(text, source string) (*pin, error)) func(*search) (*pin, error) {
	return func(*search) (*pin, error) {
		if text := strings.TrimSpace(os.Getenv(name)); text != "" {
			return parse(text, name)
		}
		return nil, nil
	}
}

// nearest looks in the directory and then in each one above it. Within one
// directory, the files are in order of precedence.
func nearest(files ...file) func(*search) (*pin, error) {
	return func(s *search) (*pin, error) {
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

// inHome reads a file whose place follows from the user's home directory.
func inHome(f file) func(*search) (*pin, error) {
	return func(s *search) (*pin, error) {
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

// tfenvGlobalFiles lists where `tfenv use` may have written its choice.
func tfenvGlobalFiles(home string) []string {
	var paths []string
	for _, root := range tfenvRoots(home) {
		paths = append(paths, filepath.Join(root, "version"))
	}
	return paths
}

func tenvFile(name string) func(home string) []string {
	return func(home string) []string { return []string{filepath.Join(tenvStore(home), name)} }
}
