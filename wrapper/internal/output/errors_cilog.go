package output

import (
	"bytes"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tfmend/internal/lazy"
	"tfmend/rules"
)

// ReadErrors returns the errors in saved output: Terraform's own, human or -json, or a CI system's log of it.
func ReadErrors(r io.Reader) ([]rules.Diagnostic, error) {
	log := logReader{units: map[string]errorStream{}}
	splitter := lines{each: log.line}
	// PowerShell redirects to UTF-16, with a byte order mark.
	_, err := io.Copy(&splitter, transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	splitter.flush()
	log.endUnits()
	if found := log.scanner.Errors(); len(found) > 0 {
		return found, err
	}
	return log.indented.Errors(), err
}

// maxUnits bounds how many of Terragrunt's units may be inside a diagnostic at once.
const maxUnits = 256

// logReader takes off what a CI system added, and hands the rest to an [errorScanner].
type logReader struct {
	scanner errorScanner
	// units holds those that are inside a diagnostic. Under Terragrunt their lines are interleaved.
	units map[string]errorStream
	// indented reads boxes that are indented, or behind an unknown prefix. Terragrunt repeats errors
	// so in its summary, and a plan may show one in a value, so they count only if there are no others.
	indented   errorScanner
	inCallSite bool
}

func (l *logReader) line(line []byte) {
	if len(l.units) == 0 && l.indented.idle() && !mayMatter(line) {
		return
	}
	unit, text, isLogEntry := cutPrefixes(plainText(line))
	if isLogEntry {
		return
	}
	stream := l.units[unit]
	delete(l.units, unit)
	if len(l.units) == maxUnits {
		l.endUnits() // most have long ended, as nothing closes an error that has no box
	}
	l.scanner.errorStream = stream
	l.scan(text)
	if !l.scanner.idle() {
		l.units[unit] = l.scanner.errorStream
	}
}

func (l *logReader) endUnits() {
	for _, unit := range slices.Sorted(maps.Keys(l.units)) {
		l.scanner.errorStream = l.units[unit]
		l.scanner.end()
	}
	clear(l.units)
}

func (l *logReader) scan(line []byte) {
	l.inCallSite = beginsCallSite(line) || l.inCallSite && isCallSite(line)
	switch trimmed := bytes.TrimLeft(line, " \t"); {
	case l.inCallSite:
	case hasPrefix(trimmed, `{"`) && isEvent(trimmed):
		if d, isError := errorFromJSON(trimmed); isError {
			l.scanner.end()
			l.scanner.found.add(d)
		}
	case isRunner(line):
		if b := l.scanner.open; b != nil && !b.cornered {
			l.scanner.end()
		}
	default:
		l.scanner.Line(line)
		if len(l.scanner.found.kept) == 0 {
			l.indented.Line(boxOnly(trimmed))
		}
	}
}

// mayMatter is a quick test that keeps most lines of a long log from the regular
// expressions. A box is not ASCII.
func mayMatter(line []byte) bool {
	return bytes.Contains(line, []byte("rror")) || bytes.Contains(line, []byte("Warning")) ||
		bytes.Contains(line, []byte("Failed")) ||
		slices.ContainsFunc(line, func(c byte) bool { return c >= utf8.RuneSelf })
}

// cutPrefixes returns the unit that a line's prefixes name, and the text after them.
// A TF_LOG entry starts with a time too, which is no prefix.
func cutPrefixes(line []byte) (unit string, text []byte, isLogEntry bool) {
	for !isLog(line) || hasPrefix(line, "{") {
		m := linePrefix().FindSubmatch(line[:min(len(line), 512)])
		if m == nil {
			return unit, line, false
		}
		unit += string(bytes.Join(m[1:], nil))
		line = line[len(m[0]):]
	}
	return "", nil, true
}

var (
	// What CI systems and wrappers put before each line. They stack.
	linePrefix = lazy.Regexp(`^(?:` +
		// GitHub Actions (after a job and step in `gh run view --log`), Azure Pipelines, Coder, GitLab and
		// containers with their stream.
		`(?:[^\t]*\t[^\t]*\t)?\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d[.,\d]*(?:Z| UTC| ?[-+]\d\d:?\d\d)?` +
		`(?: [0-9a-f]{2}[OE](?:[ +]|$)|(?: std(?:out|err) F| \|)?(?: |\t|$))` +
		// GitHub's web page, ts(1), Cloud Build, TeamCity, and PowerShell before the first line of stderr.
		`|\w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT(?: |$)|[A-Z]\w\w [ \d]\d [\d:]{8}(?: |$)` +
		`|(Step #\d+(?: - "[^"]*")?):(?: |$)` +
		`|\[[\d:]{8}\][ WEi]:\s+\[Step [\d/]+\](?: |$)|(?:terraform|tofu|tfmend)(?:\.exe)? :(?: |$)` +
		// Terragrunt, with its stream and the unit under `run --all`.
		`|(?:\d\d:\d\d:\d\d\.\d+ )?((?:STDOUT|STDERR|INFO|WARN|ERROR) +(?:\[[^\]]+\] )?)` +
		`[\w.-]*(?:terraform|tofu|tfmend)[\w.-]*:(?: |$)` +
		// Jenkins.
		`|\[(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[.\d]*Z?\](?: |$)|\d\d:\d\d:\d\d(?:\.\d+)?(?:  ?|$)` +
		// Annotations, Coder's level and stage, and older Terragrunt's unit.
		`|##\[error\]|::error::|\[(?:error|warn|info|debug)\](?: \[provisioner[^\]]*\])?(?: |$)` +
		`|\[([./][^\]]*)\](?: |$)` +
		`)`)

	// PowerShell breaks into a program's stderr with where it was called from.
	beginsCallSite = matcher(`^At .+:\d+ char:\d+$`)
	isCallSite     = matcher(`^ *\+ `)

	isEvent = matcher(`"@level" ?:|"diagnostic" ?:`)

	// The CI system's own lines, some of which look like one more error.
	isRunner = matcher(`^(Error: )?(Process completed with exit code` +
		`|(Terraform|OpenTofu|Bash|PowerShell) exited with code` +
		`|The process '.*' failed with exit code|Script failed with)` +
		`|^(##\[|##vso\[|::(debug|group|endgroup|set-output|warning|notice)|\[Pipeline\] |\[command\]` +
		`|section_(start|end):|ERROR: (Job failed|script returned)|(STDOUT|STDERR|INFO|WARN|ERROR) +\S` +
		`|(INFO|WARN|ERRO)\[\d+\]|\$ |\+ \w)`)
)

// boxOnly returns a line from its box on, or nil. A prefix counts only with a digit in it, as a
// time or a step has; a plan's "+" and a provisioner's address put a box in someone else's text.
func boxOnly(line []byte) []byte {
	at := bytes.IndexAny(line, boxStart+gutter+boxEnd)
	if at < 0 || at > 0 && (!bytes.ContainsAny(line[:at], "0123456789") || isQuoting(line[:at])) {
		return nil
	}
	return line[at:]
}

var isQuoting = matcher(`-exec\):| = |\[(TRACE|DEBUG|INFO|WARN|ERROR)\]|\{"`)
