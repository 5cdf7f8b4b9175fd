package installer

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A reader finds a pin in the text of a variable or a file, which source names.
// It returns a nil pin if the text says nothing about Terraform.
type reader func(text, source string) (*pin, error)

// readTfenvPin is parsePin for what tfenv and its successor tenv read. Each has
// a mode in which it settles a loose pin by the versions that it has installed.
func readTfenvPin(text, source string) (*pin, error) {
	p, err := parsePin(text, source)
	if err != nil || !p.isLoose() {
		return p, err
	}
	switch {
	case isOnPath("tenv"):
		if cmp.Or(os.Getenv("TENV_FORCE_REMOTE"), os.Getenv("TFENV_FORCE_REMOTE")) != "true" {
			p.own = []store{tenvStore()}
		}
	case p.strategy == latest && cmp.Or(os.Getenv("TFENV_AUTO_INSTALL"), "true") != "true":
		p.own = tfenvStores(tfenvRoots())
	}
	return p, nil
}

// readOneVersion reads the files of tfenv, tenv and tfswitch that hold a version alone.
func readOneVersion(text, path string) (*pin, error) {
	for number, line := range lines(text) {
		p, err := readTfenvPin(line, at(path, number))
		if err != nil {
			return nil, err
		}
		p.origin = asksFor(path, line)
		return p, nil
	}
	return nil, fmt.Errorf("%s names no version: %s", path, pinForms)
}

const tfswitchConfig = ".tfswitch.toml"

// readTfswitch reads the version under key in a .tfswitch.toml. The file can
// also name a binary, a directory and a mirror, and none of those is looked at.
func readTfswitch(key string) reader {
	return func(text, path string) (*pin, error) {
		var settings map[string]any
		if err := decodeTOML(text, path, &settings); err != nil {
			return nil, err
		}
		product, _ := settings["product"].(string)
		if settings[key] == nil || settings[key] == "" || !switchesTerraform(product) {
			return nil, nil
		}
		source := whereIs(text, path, "", key)
		value, ok := settings[key].(string)
		if !ok {
			return nil, fmt.Errorf(`%s: %s must be in quotes, as in "1.13.5"`, source, key)
		}
		return parsePin(value, source)
	}
}

// readTfswitchVariable reads a variable whose name many pipelines also use for ends
// of their own. It counts only if it holds a whole version, as tfswitch demands.
func readTfswitchVariable(text, source string) (*pin, error) {
	if parseVersion(text) == nil || !switchesTerraform("") {
		return nil, nil
	}
	return parsePin(text, source)
}

// switchesTerraform is false if tfswitch's versions are OpenTofu's.
func switchesTerraform(product string) bool {
	return strings.EqualFold(cmp.Or(os.Getenv("TF_PRODUCT"), product, "terraform"), "terraform")
}

// terraformTools holds the names that asdf and mise know Terraform by. With the
// longer ones, mise is also told where to get it, which tfmend ignores.
var terraformTools = []string{"terraform", "aqua:hashicorp/terraform", "vfox:mise-plugins/vfox-terraform"}

// toolVersionsName names the file that asdf and mise share.
func toolVersionsName() string {
	return cmp.Or(
		os.Getenv("ASDF_TOOL_VERSIONS_FILENAME"),
		os.Getenv("ASDF_DEFAULT_TOOL_VERSIONS_FILENAME"),
		os.Getenv("MISE_DEFAULT_TOOL_VERSIONS_FILENAME"),
		".tool-versions")
}

func readToolVersions(text, path string) (*pin, error) {
	for number, line := range lines(text) {
		if tool := strings.Fields(line)[0]; slices.Contains(terraformTools, tool) {
			return readAsdfList(line[len(tool):], at(path, number))
		}
	}
	return nil, nil
}

// readAsdfList reads versions with spaces between them. mise reads asdf's settings too.
func readAsdfList(text, source string) (*pin, error) {
	return firstInstalled(strings.Fields(text), source, append([]store{asdfStore()}, miseStores()...))
}

// readMiseList is readAsdfList for what only mise reads.
func readMiseList(text, source string) (*pin, error) {
	return firstInstalled(strings.Fields(text), source, miseStores())
}

// firstInstalled chooses among a version and its fallbacks as asdf and mise do:
// it takes the first that the manager has installed. If there is none, it takes
// the first of all, for tfmend to install.
func firstInstalled(versions []string, source string, stores []store) (*pin, error) {
	if len(versions) == 0 {
		return nil, fmt.Errorf("%s names no version after terraform: %s", source, pinForms)
	}
	first, err := parseToolVersion(versions[0], source)
	if err != nil {
		return nil, err
	}
	first.own = stores
	if len(versions) == 1 || first.strategy == unpinned {
		return first, nil
	}
	for _, text := range versions {
		p, err := parseToolVersion(text, source)
		if err == nil && p.strategy != unpinned &&
			slices.ContainsFunc(stores, func(s store) bool { return p.bestIn(s) != nil }) {
			p.own = stores
			return p, nil
		}
	}
	return first, nil
}

// parseToolVersion is parsePin with the forms that only asdf and mise have, which it puts in parsePin's terms.
func parseToolVersion(text, source string) (*pin, error) {
	scope, rest, _ := strings.Cut(text, ":")
	amount, isSub := strings.CutPrefix(scope, "sub-")
	plain, behind := text, []int(nil)
	switch {
	case len(text) > maxPinLength: // refused below
	case scope == "latest" && isNumeric(rest):
		// Here latest:1.5 is a prefix, and must not match 1.1.5.
		plain = "latest:^" + regexp.QuoteMeta(rest) + `\b`
	case scope == "prefix" && isNumeric(rest):
		plain = rest
	case isSub && numbers(amount) != nil && rest == "latest":
		plain, behind = rest, numbers(amount)
	case isSub && numbers(amount) != nil && numbers(rest) != nil:
		plain = subtract(numbers(rest), numbers(amount))
	}
	p, err := parseAs(plain, text, source)
	if err != nil {
		return nil, err
	}
	p.behind = behind
	return p, nil
}

// numbers reads up to three numbers with dots between them, or returns nil.
func numbers(text string) []int {
	var all []int
	for part := range strings.SplitSeq(text, ".") {
		n, err := strconv.ParseUint(part, 10, 16)
		if err != nil || len(all) == 3 {
			return nil
		}
		all = append(all, int(n))
	}
	return all
}
