package installer

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"
)

// terraformTools holds the names that asdf and mise know Terraform by. With the
// longer ones, mise is also told where to get it, which tfmend ignores.
var terraformTools = [...]string{"terraform", "aqua:hashicorp/terraform", "vfox:mise-plugins/vfox-terraform"}

func isTerraformTool(name string) bool { return slices.Contains(terraformTools[:], name) }

// parseToolVersionList reads versions with spaces between them, as in
// .tool-versions, which asdf and mise share.
func parseToolVersionList(text, source string) (*pin, error) {
	home, _ := os.UserHomeDir()
	return firstInstalled(strings.Fields(text), source, append(asdfStores(home), miseStores(home)...))
}

// parseMiseList is parseToolVersionList for what only mise reads.
func parseMiseList(text, source string) (*pin, error) {
	home, _ := os.UserHomeDir()
	return firstInstalled(strings.Fields(text), source, miseStores(home))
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
			slices.ContainsFunc(stores, func(s store) bool { return s.best(p) != nil }) {
			p.own = stores
			return p, nil
		}
	}
	return first, nil
}

// parseToolVersion is parsePin with the forms that only asdf and mise have.
func parseToolVersion(text, source string) (*pin, error) {
	scope, rest, _ := strings.Cut(text, ":")
	amount, isSub := strings.CutPrefix(scope, "sub-")
	p := &pin{origin: asksFor(source, text)}
	switch {
	case len(text) > maxPinLength:
	case scope == "latest" && isNumeric(rest):
		// Here latest:1.5 is a prefix, and must not match 1.1.5.
		p.strategy, p.pattern = latest, regexp.MustCompile("^"+regexp.QuoteMeta(rest)+`\b`)
		return p, nil
	case scope == "prefix" && isNumeric(rest):
		return parseAs(rest, text, source)
	case isSub && numbers(amount) != nil && rest == "latest":
		p.strategy, p.behind = latest, numbers(amount)
		return p, nil
	case isSub && numbers(amount) != nil && numbers(rest) != nil:
		return parseAs(subtract(numbers(rest), numbers(amount)), text, source)
	}
	return parsePin(text, source)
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

// subtract gives the series that lies amount before a version, to as many places
// as amount has: 1.13.5 less 0.1 is "1.12".
func subtract(from, amount []int) string {
	parts := make([]string, min(len(from), len(amount)))
	for i := range parts {
		parts[i] = strconv.Itoa(from[i] - amount[i])
	}
	return strings.Join(parts, ".")
}

// stepBack returns the newest of versions in the series that lies amount before
// newest, or nil.
func stepBack(newest *version.Version, amount []int, versions []*version.Version) *version.Version {
	series, err := parsePin(subtract(newest.Segments(), amount), "")
	if err != nil {
		return nil // the series would be below zero
	}
	return series.best(versions)
}
