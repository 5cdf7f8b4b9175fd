package output

import (
	"bytes"

	"tfmend/internal/lazy"
)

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
