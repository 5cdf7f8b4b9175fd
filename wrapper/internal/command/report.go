package command

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"tfmend/wrapper/internal/record"
)

// maxDirs is how many directories the table for people shows.
const maxDirs = 20

func runReport(s Setup, args arguments) error {
	sum := record.NewSummary()
	for _, name := range args.operands {
		if err := readRecord(s, name, sum); err != nil {
			return fmt.Errorf("cannot read the record %s: %w", name, err)
		}
	}
	sum.Finish()
	return s.print(args, sum, describeSummary(sum)...)
}

func readRecord(s Setup, name string, sum *record.Summary) error {
	file, err := s.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	torn, newer, err := record.Read(file, sum.Add)
	warn := func(lines record.Skipped, why string) {
		if lines.Count == 1 {
			s.Report.Warn("%s: passed over line %d: %s", name, lines.First, why)
		} else if lines.Count > 1 {
			s.Report.Warn("%s: passed over line %d and %d more: %s", name, lines.First, lines.Count-1, why)
		}
	}
	warn(torn, "torn, or not written by TFMEND_RECORD")
	warn(newer, "written in the format of a newer tfmend")
	return err
}

func describeSummary(sum *record.Summary) []string {
	if sum.Runs == 0 {
		return []string{"No runs are recorded."}
	}
	heading := fmt.Sprintf("Runs: %d", sum.Runs)
	if !sum.From.IsZero() {
		heading += fmt.Sprintf(", from %s to %s UTC", sum.From.Format(time.DateTime), sum.To.Format(time.DateTime))
	}
	outcome := func(name string, runs int, meaning string) []any {
		return []any{name, runs, fmt.Sprintf("%.1f%%", 100*float64(runs)/float64(sum.Runs)), meaning}
	}
	lines := append([]string{heading}, table([][]any{
		{"OUTCOME", "RUNS", "SHARE", "MEANING"},
		outcome("healthy", sum.Outcomes.Healthy, "tfmend did nothing"),
		outcome("mended", sum.Outcomes.Mended, "it edited the state, and no retry was needed"),
		outcome("recovered", sum.Outcomes.Recovered, "it got past a failure"),
		outcome("stopped", sum.Outcomes.Stopped, "a known failure that it did not get past"),
		outcome("failed", sum.Outcomes.Failed, "an error that no rule knows"),
	})...)

	rules := [][]any{{"RULE", "ACTION", "RUNS", "EVENTS"}}
	for _, r := range sum.Rules {
		rules = append(rules, []any{r.Rule, r.Action, r.Runs, r.Events})
	}
	dirs := [][]any{{"DIRECTORY", "RUNS", "HEALTHY", "MENDED", "RECOVERED", "STOPPED", "FAILED"}}
	for _, d := range sum.Dirs[:min(len(sum.Dirs), maxDirs)] {
		o := d.Outcomes
		dirs = append(dirs, []any{d.Dir, d.Runs, o.Healthy, o.Mended, o.Recovered, o.Stopped, o.Failed})
	}
	lines = slices.Concat(lines, table(rules), table(dirs))
	if more := len(sum.Dirs) - maxDirs; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more, which -json lists", more))
	}
	return lines
}

// table lines up rows under their headings, after an empty line. Headings alone give nothing.
func table(rows [][]any) []string {
	if len(rows) == 1 {
		return nil
	}
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		var cells []string
		for _, cell := range row {
			// A tab or a line end in a name would start another cell.
			cells = append(cells, strings.Join(strings.Fields(fmt.Sprint(cell)), " "))
		}
		fmt.Fprint(columns, "\n", strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // a Builder cannot fail
	return strings.Split(text.String(), "\n")
}
