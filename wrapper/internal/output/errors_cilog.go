package output

import (
	"bytes"
	"maps"
	"slices"
	"unicode/utf8"

	"tfmend/rules"
)

// maxUnits bounds how many of Terragrunt's units may be inside a diagnostic at once.
const maxUnits = 256

// logReader takes off what a CI system added, and hands the rest to a Scanner.
type logReader struct {
	scanner errorScanner
	unit    string
	others  map[string]errorStream // the units whose lines are interleaved with this one's
	// indented reads boxes that are indented, or behind an unknown prefix. Terragrunt repeats errors
	// so in its summary, and a plan may show one in a value, so they count only if there are no others.
	indented   errorScanner
	inCallSite bool
}

func (l *logReader) line(line []byte) {
	if l.idle() && !mayMatter(line) {
		return
	}
	line = l.scanner.uncoloured(line)
	unit := ""
	for {
		if isLog(line) && !hasPrefix(line, "{") {
			return
		}
		m := linePrefix().FindSubmatch(line[:min(len(line), 512)])
		if m == nil {
			break
		}
		unit += string(bytes.Join(m[1:], nil))
		line = line[len(m[0]):]
	}
	l.switchTo(unit)

	if l.inCallSite = beginsCallSite(line) || l.inCallSite && isCallSite(line); l.inCallSite {
		return
	}
	trimmed := bytes.TrimLeft(line, " \t")
	switch {
	case hasPrefix(trimmed, `{"`) && isEvent(trimmed):
		if d, ok := errorFromJSON(trimmed); ok {
			l.scanner.end()
			l.scanner.record(d)
		}
	case isRunner(line):
		if b := l.scanner.open; b != nil && !b.cornered {
			l.scanner.end()
		}
	default:
		l.scanner.Line(line)
		if len(l.scanner.errors) == 0 {
			l.indented.Line(boxOnly(trimmed))
		}
	}
}

func (l *logReader) idle() bool {
	return l.scanner.errorStream == errorStream{} && l.indented.errorStream == errorStream{} && len(l.others) == 0
}

// mayMatter is a quick test that keeps most lines of a long log from the regular
// expressions. A box is not ASCII.
func mayMatter(line []byte) bool {
	return bytes.Contains(line, []byte("rror")) || bytes.Contains(line, []byte("Warning")) ||
		bytes.Contains(line, []byte("Failed")) ||
		slices.ContainsFunc(line, func(c byte) bool { return c >= utf8.RuneSelf })
}

var isEvent = matcher(`"@level" ?:|"diagnostic" ?:`)

func (l *logReader) switchTo(unit string) {
	if unit == l.unit {
		return
	}
	if len(l.others) == maxUnits {
		l.scanner.end()
	}
	if l.scanner.errorStream != (errorStream{}) && len(l.others) < maxUnits {
		if l.others == nil {
			l.others = map[string]errorStream{}
		}
		l.others[l.unit] = l.scanner.errorStream
	}
	l.unit, l.scanner.errorStream = unit, l.others[unit]
	delete(l.others, unit)
}

func (l *logReader) errors() []rules.Diagnostic {
	for _, unit := range slices.Sorted(maps.Keys(l.others)) {
		l.scanner.end()
		l.switchTo(unit)
	}
	if found := l.scanner.Errors(); len(found) > 0 {
		return found
	}
	return l.indented.Errors()
}
