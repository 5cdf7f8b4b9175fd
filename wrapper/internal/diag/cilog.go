package diag

import (
	"bytes"
	"maps"
	"slices"
	"unicode/utf8"

	"tfmend/rules"
)

var (
	// What CI systems and wrappers put before each line. They stack.
	linePrefix = lazily(`^\x{FEFF}?(?:` +
		// GitHub Actions (after a job and step in `gh run view --log`), Azure Pipelines, Coder, GitLab with its stream.
		`(?:[^\t]*\t[^\t]*\t\x{FEFF}?)?\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d[.,\d]*(?:Z|[-+]\d\d:?\d\d)?(?: [0-9a-f]{2}[OE](?:[ +]|$)| |\t|$)` +
		// Terragrunt, with its stream and the unit under `run --all`.
		`|(?:\d\d:\d\d:\d\d\.\d+ )?((?:STDOUT|STDERR|INFO|WARN|ERROR) +(?:\[[^\]]+\] )?)[\w.-]*(?:terraform|tofu|tfmend)[\w.-]*:(?: |$)` +
		// Jenkins.
		`|\[(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[.\d]*Z?\](?: |$)|\d\d:\d\d:\d\d(?:\.\d+)?(?:  ?|$)` +
		// Annotations, Coder's level and stage, and older Terragrunt's unit.
		`|##\[error\]|::error::|\[(?:error|warn|info|debug)\](?: \[provisioner[^\]]*\])?(?: |$)|\[([./][^\]]*)\](?: |$)` +
		`)`)

	// The CI system's own lines, some of which look like one more error.
	isRunner = matcher(`^(Error: )?(Process completed with exit code|(Terraform|OpenTofu|Bash|PowerShell) exited with code|The process '.*' failed with exit code|Script failed with)` +
		`|^(##\[|##vso\[|::(debug|group|endgroup|set-output|warning|notice)|\[Pipeline\] |\[command\]|section_(start|end):|ERROR: (Job failed|script returned)|(STDOUT|STDERR|INFO|WARN|ERROR) +\S|(INFO|WARN|ERRO)\[\d+\]|\$ |\+ \w)`)
)

// maxUnits bounds how many of Terragrunt's units may be inside a diagnostic at once.
const maxUnits = 256

// logReader takes off what a CI system added, and hands the rest to a Scanner.
type logReader struct {
	scanner Scanner
	unit    string
	others  map[string]stream // the units whose lines are interleaved with this one's
	// indented reads boxes that something has indented. Terragrunt repeats errors so in its summary,
	// and a plan may show one in a value, so they count only if there are no others.
	indented Scanner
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
		unit += string(m[1]) + string(m[2])
		line = line[len(m[0]):]
	}
	l.switchTo(unit)

	line = withBoxRepaired(line)
	trimmed := bytes.TrimLeft(line, " \t")
	switch {
	case hasPrefix(trimmed, `{"`) && isEvent(trimmed):
		if d, ok := FromJSON(trimmed); ok {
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
	return l.scanner.stream == stream{} && l.indented.stream == stream{} && len(l.others) == 0
}

// mayMatter spares the patterns most of a long log. A box is never ASCII, however it was decoded.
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
	if l.scanner.stream != (stream{}) && len(l.others) < maxUnits {
		if l.others == nil {
			l.others = map[string]stream{}
		}
		l.others[l.unit] = l.scanner.stream
	}
	l.unit, l.scanner.stream = unit, l.others[unit]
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

func boxOnly(line []byte) []byte {
	if hasPrefix(line, gutter) || hasPrefix(line, boxStart) || hasPrefix(line, boxEnd) {
		return line
	}
	return nil
}

// withBoxRepaired undoes what Windows agents make of the box by reading UTF-8 as code page 1252 or 437.
func withBoxRepaired(line []byte) []byte {
	for _, pair := range [...][2]string{
		{"â•·", boxStart}, {"â”‚", gutter}, {"â•µ", boxEnd}, {"â”œ", "├"},
		{"Γò╖", boxStart}, {"Γöé", gutter}, {"Γò╡", boxEnd}, {"Γö£", "├"},
	} {
		if bytes.Contains(line, []byte(pair[0])) {
			line = bytes.ReplaceAll(line, []byte(pair[0]), []byte(pair[1]))
		}
	}
	return line
}
