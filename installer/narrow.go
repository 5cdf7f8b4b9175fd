package installer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
)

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
