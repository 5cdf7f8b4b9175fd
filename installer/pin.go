package installer

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"
)

// A strategy says how a pin turns into one version.
type strategy int

const (
	unpinned      strategy = iota // whatever comes first
	exactly                       // one version
	anyAllowed                    // one on the machine, else the newest release
	latest                        // the newest release, optionally by pattern
	latestAllowed                 // the newest release that the module allows
	minRequired                   // the oldest release that the module, or a pattern, allows
)

// A pin is a request for a version.
type pin struct {
	strategy    strategy
	exact       *version.Version    // for exactly
	constraints version.Constraints // may be empty
	pattern     *regexp.Regexp      // may be nil
	// prereleases is set if a prerelease counts as much as a full release.
	prereleases bool
	// behind is how far before the newest release a latest pin stays, or nil.
	behind []int
	// own holds the stores of the manager that the pin was written for, if that
	// manager settles a loose pin by what it has installed.
	own []store
	// fromModule marks constraints taken from required_version, which
	// Terraform checks against its version without the prerelease part.
	fromModule bool
	// origin gives the source and its value, for messages.
	origin string
}

// isLoose reports whether p asks for something that several versions could satisfy.
func (p *pin) isLoose() bool { return p.strategy != exactly && p.strategy != unpinned }

const pinForms = "use a version (1.13.5), a constraint (~> 1.13.0), " +
	"latest, latest:<regexp>, latest-allowed or min-required"

// parsePin reads the text of a pin that was found in source. No form names a
// path, so a file in a checkout cannot choose what is executed.
func parsePin(text, source string) (*pin, error) {
	text = strings.TrimSpace(text)
	return parseAs(text, text, source)
}

// parseAs reads text in place of what the source has written, which messages show.
func parseAs(text, written, source string) (*pin, error) {
	invalid := func(advice string) error {
		return fmt.Errorf("%s: %q is not a Terraform version: %s", source, shorten(written, 60), advice)
	}
	if len(text) > maxPinLength {
		return nil, invalid(pinForms)
	}

	p := &pin{origin: asksFor(source, written)}
	switch text {
	case "system":
		return p, nil
	case "latest", "latest-stable", "latest-pre":
		p.strategy, p.prereleases = latest, text == "latest-pre"
		return p, nil
	case "latest-allowed":
		p.strategy = latestAllowed
		return p, nil
	case "min-required":
		p.strategy = minRequired
		return p, nil
	}

	if end, expr, ok := strings.Cut(text, ":"); ok && (end == "latest" || end == "min") {
		pattern, err := compilePattern(expr)
		if err != nil {
			return nil, invalid(fmt.Sprintf("%s: needs a regular expression (%q)", end, err))
		}
		p.strategy, p.pattern = latest, pattern
		if end == "min" {
			p.strategy = minRequired
		}
		return p, nil
	}

	if isNumeric(strings.TrimPrefix(text, "v")) && strings.Count(text, ".") < 2 {
		// "1.13" names a series; nobody who writes it means only 1.13.0.
		text = "~> " + text + ".0"
	} else if v := parseVersion(text); v != nil {
		p.strategy, p.exact = exactly, v
		return p, nil
	} else if _, err := version.NewVersion(text); err == nil {
		return nil, invalid(pinForms)
	}

	constraints, err := version.NewConstraint(text)
	if err != nil {
		return nil, invalid(pinForms)
	}
	p.constrain(constraints)
	return p, nil
}

func asksFor(source, text string) string { return fmt.Sprintf("%s asks for %q", source, text) }

// compilePattern takes both tenv's patterns, which are Go's, and tfenv's, which
// are grep's and put a backslash before each operator. They cannot be confused,
// because no release has one of those characters in its name.
func compilePattern(expr string) (*regexp.Regexp, error) {
	return regexp.Compile(strings.NewReplacer(`\\`, `\\`, `\+`, `+`, `\?`, `?`, `\|`, `|`,
		`\(`, `(`, `\)`, `)`, `\{,`, `{0,`, `\{`, `{`, `\}`, `}`, `\<`, `\b`, `\>`, `\b`).Replace(expr))
}

// constrain makes p accept what constraints allow. If that is one version, the
// pin becomes exact, and so needs no list of releases.
func (p *pin) constrain(constraints version.Constraints) {
	p.strategy, p.constraints = anyAllowed, constraints
	if v := bound(constraints, "", "="); v != nil {
		p.strategy, p.exact = exactly, v
	}
}

// bound returns a version that follows one of operators in constraints and
// satisfies them all, or nil.
func bound(constraints version.Constraints, operators ...string) *version.Version {
	for _, c := range constraints {
		text := strings.TrimSpace(c.String())
		operand := strings.TrimLeft(text, "<>=!~")
		if !slices.Contains(operators, strings.TrimSuffix(text, operand)) {
			continue
		}
		if v, err := version.NewVersion(strings.TrimSpace(operand)); err == nil && constraints.Check(v) {
			return v
		}
	}
	return nil
}

// only returns a pin for v alone, with the same origin.
func (p *pin) only(v *version.Version) *pin {
	return &pin{strategy: exactly, exact: v, origin: p.origin}
}

// allows reports whether v satisfies the pin. A nil v is an unknown version.
func (p *pin) allows(v *version.Version) bool {
	switch {
	case p.strategy == unpinned:
		return true
	case v == nil:
		return false
	case p.strategy == exactly:
		return v.String() == p.exact.String()
	case p.pattern != nil && !p.pattern.MatchString(v.String()):
		return false
	case p.fromModule:
		return p.constraints.Check(v.Core())
	}
	return p.constraints.Check(v)
}

// best returns the version that the pin prefers, or nil if it allows none.
// A prerelease is taken only when no full release will do.
func (p *pin) best(versions []*version.Version) *version.Version {
	var full, early []*version.Version
	for _, v := range versions {
		switch {
		case !p.allows(v):
		case v.Prerelease() == "" || p.prereleases:
			full = append(full, v)
		default:
			early = append(early, v)
		}
	}
	if len(full) == 0 {
		full = early
	}
	switch {
	case len(full) == 0:
		return nil
	case p.strategy == minRequired:
		return slices.MinFunc(full, (*version.Version).Compare)
	}
	newest := slices.MaxFunc(full, (*version.Version).Compare)
	if p.behind == nil {
		return newest
	}
	series, err := parsePin(subtract(newest.Segments(), p.behind), "")
	if err != nil {
		return nil // the series would be below zero
	}
	return series.best(full)
}

// bestIn returns the version in s that the pin prefers, or nil.
func (p *pin) bestIn(s store) *version.Version {
	if p.strategy != exactly {
		versions, _ := s.versions() // a store that cannot be read offers nothing
		return p.best(versions)
	}
	if s.has(p.exact) {
		return p.exact
	}
	return nil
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

// within returns p less the versions that module forbids, or nil if that leaves
// none. It needs no list of releases. module may be nil.
func (p *pin) within(module *pin) *pin {
	switch {
	case module == nil, p.fromModule && slices.Equal(p.constraints, module.constraints):
		return p
	case p.strategy == unpinned:
		// "system" chooses nothing, so the module decides.
		return module
	case p.strategy == exactly:
		if !module.constraints.Check(p.exact.Core()) {
			return nil
		}
		return p
	}
	both := *p
	both.constraints = slices.Concat(p.constraints, module.constraints)
	both.fromModule = true
	both.origin += ", and " + module.origin
	switch {
	case !both.isSatisfiable():
		return nil
	case module.strategy == exactly:
		return both.only(module.exact)
	}
	return &both
}

// isSatisfiable reports whether p allows some version, released or not. The
// lowest version that constraints allow is one that they name, the one after
// that, or zero, so those are enough to try. A pattern's own numbers count too.
func (p *pin) isSatisfiable() bool {
	text := "0 " + p.constraints.String()
	if p.pattern != nil {
		text += " " + strings.ReplaceAll(p.pattern.String(), `\`, "")
	}
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isNumeric(string(r)) }) {
		named, err := version.NewVersion(strings.Trim(field, "."))
		if err != nil {
			continue
		}
		n := named.Segments()
		if p.allows(named) || p.allows(parseVersion(fmt.Sprintf("%d.%d.%d", n[0], n[1], n[2]+1))) {
			return true
		}
	}
	return false
}
