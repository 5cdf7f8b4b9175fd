package record

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

// These limits keep a summary's memory constant, even where each run has a directory of its own.
const (
	maxRows = 10_000
	maxName = 1024
)

// Others names the row that takes all runs for which no row is left.
const Others = "(others)"

// Outcomes counts runs by how they ended.
type Outcomes struct {
	Healthy   int `json:"healthy"`
	Mended    int `json:"mended"`
	Recovered int `json:"recovered"`
	Stopped   int `json:"stopped"`
	Failed    int `json:"failed"`
}

// add counts an outcome that it does not know as a failure.
func (o *Outcomes) add(outcome string) {
	switch outcome {
	case "healthy":
		o.Healthy++
	case "mended":
		o.Mended++
	case "recovered":
		o.Recovered++
	case "stopped":
		o.Stopped++
	default:
		o.Failed++
	}
}

// RuleRow sums up one action of one rule. A run counts once in Runs, however many Events it had.
type RuleRow struct {
	Rule   string `json:"rule"`
	Action string `json:"action"`
	Runs   int    `json:"runs"`
	Events int    `json:"events"`

	lastRun int
}

// DirRow sums up the runs in one directory.
type DirRow struct {
	Dir      string   `json:"dir"`
	Runs     int      `json:"runs"`
	Outcomes Outcomes `json:"outcomes"`
}

// Summary is the sum of some runs. From and To are the times of the earliest and the latest.
type Summary struct {
	Runs     int       `json:"runs"`
	From     time.Time `json:"from,omitzero"`
	To       time.Time `json:"to,omitzero"`
	Outcomes Outcomes  `json:"outcomes"`
	// Rules has the commonest first, and Dirs those with the most runs that were not healthy.
	Rules []*RuleRow `json:"rules"`
	Dirs  []*DirRow  `json:"directories"`

	rules map[[2]string]*RuleRow
	dirs  map[string]*DirRow
}

// NewSummary returns the sum of no runs.
func NewSummary() *Summary {
	return &Summary{rules: map[[2]string]*RuleRow{}, dirs: map[string]*DirRow{}}
}

// Add counts a run.
func (s *Summary) Add(run Run) {
	s.Runs++
	s.Outcomes.add(run.Outcome)
	if !run.Time.IsZero() && (s.From.IsZero() || run.Time.Before(s.From)) {
		s.From = run.Time.UTC()
	}
	if run.Time.After(s.To) {
		s.To = run.Time.UTC()
	}
	dir := row(s.dirs, shortened(run.Dir), Others, func(name string) *DirRow { return &DirRow{Dir: name} })
	dir.Runs++
	dir.Outcomes.add(run.Outcome)
	for _, e := range run.Events {
		rule := row(s.rules, [2]string{shortened(e.Rule), shortened(e.Action)}, [2]string{Others},
			func(key [2]string) *RuleRow { return &RuleRow{Rule: key[0], Action: key[1]} })
		if rule.Events++; rule.lastRun != s.Runs {
			rule.Runs, rule.lastRun = rule.Runs+1, s.Runs
		}
	}
}

// Finish fills in Rules and Dirs, once all runs are added.
func (s *Summary) Finish() {
	s.Rules = slices.AppendSeq([]*RuleRow{}, maps.Values(s.rules))
	slices.SortFunc(s.Rules, func(a, b *RuleRow) int {
		return cmp.Or(b.Runs-a.Runs, cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Action, b.Action))
	})
	s.Dirs = slices.AppendSeq([]*DirRow{}, maps.Values(s.dirs))
	troubled := func(d *DirRow) int { return d.Runs - d.Outcomes.Healthy }
	slices.SortFunc(s.Dirs, func(a, b *DirRow) int {
		return cmp.Or(troubled(b)-troubled(a), b.Runs-a.Runs, cmp.Compare(a.Dir, b.Dir))
	})
}

// row returns the row for a key, or the one for others if the key is new and the table is full.
func row[K comparable, R any](table map[K]*R, key, others K, create func(K) *R) *R {
	if table[key] == nil && len(table) >= maxRows {
		key = others
	}
	if table[key] == nil {
		table[key] = create(key)
	}
	return table[key]
}

func shortened(name string) string {
	if len(name) <= maxName {
		return name
	}
	return strings.ToValidUTF8(name[:maxName], "") + "…"
}
