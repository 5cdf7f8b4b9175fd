package output

import (
	"fmt"
	"html"
	"os"
	"strings"

	"go.uber.org/zap"
)

// tellGitHub repeats a message as an annotation and in the step summary.
func (c *Console) tellGitHub(l level, lines []string) {
	// The runner reads commands from stderr too, which leaves stdout to machines.
	if !c.JSON || !c.merged() {
		kind := [...]string{notice: "notice", warning: "warning", failure: "error"}[l]
		text := strings.NewReplacer("%", "%25", "\n", "%0A").Replace(strings.Join(lines, "\n"))
		_, _ = fmt.Fprintf(c.stderr, "::%s title=tfmend::%s\n", kind, text)
	}
	if c.StepSummary == "" {
		return
	}
	// One write in append mode, as parallel runs share the file. Inside an HTML
	// block nothing is read as Markdown.
	f, err := os.OpenFile(c.StepSummary, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err == nil {
		text := strings.ReplaceAll(html.EscapeString(strings.Join(lines, "\n")), "\n", "<br>")
		_, err = f.WriteString("<p>tfmend: " + text + "</p>\n")
		_ = f.Close()
	}
	if err != nil {
		c.Log.Warn("cannot write the step summary", zap.Error(err))
	}
}
