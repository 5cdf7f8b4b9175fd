package report

import (
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"
)

// tellGitHub repeats a message as an annotation and in the step summary.
func (r *Reporter) tellGitHub(l Level, lines []string) {
	title, text := "tfmend"+inDirectory(), strings.Join(lines, "\n")
	// The runner reads commands from stderr too, which leaves stdout to machines.
	if !r.Console.JSON() || !r.Console.Merged() {
		kind := [...]string{Notice: "notice", Warning: "warning", Failure: "error"}[l]
		escape := strings.NewReplacer("%", "%25", "\n", "%0A").Replace
		property := strings.NewReplacer(":", "%3A", ",", "%2C").Replace(escape(r.printable(title)))
		_, _ = fmt.Fprintf(r.Console.Stderr(), "::%s title=%s::%s\n", kind, property, escape(text))
	}
	if r.StepSummary == "" {
		return
	}
	// One write in append mode, as parallel runs share the file. Inside an HTML
	// block nothing is read as Markdown; the block must start a line, and a blank
	// line keeps it from swallowing what the step writes next.
	f, err := os.OpenFile(r.StepSummary, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err == nil {
		paragraph := strings.ReplaceAll(html.EscapeString(title+": "+text), "\n", "<br>")
		_, err = f.WriteString("\n<p>" + paragraph + "</p>\n\n")
		_ = f.Close()
	}
	if err != nil {
		r.Log.Warn("cannot write the step summary", zap.Error(err))
	}
}

// inDirectory says where in the checkout the command runs, unless at its top,
// since one step may run many root modules with the same addresses in each.
func inDirectory() string {
	dir, _ := os.Getwd() // Rel then fails
	dir, err := filepath.Rel(os.Getenv("GITHUB_WORKSPACE"), dir)
	// Terragrunt works in a copy below the unit's directory.
	dir, _, _ = strings.Cut(dir, ".terragrunt-cache")
	if dir = filepath.Clean(dir); err != nil || dir == "." || !filepath.IsLocal(dir) {
		return ""
	}
	return " in " + filepath.ToSlash(dir)
}
