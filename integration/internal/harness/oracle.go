//go:build unix

package harness

import (
	"fmt"
	"slices"
	"strings"
)

// A Server is something that Terraform changes.
type Server interface {
	// Holdings describes each object that the server has. A value that is a
	// JSON object is compared field by field.
	Holdings() map[string]string
	// Landed counts each write that the server has carried out so far.
	Landed() map[string]int
}

// A Masker is a Server with ids of its own making. Mask replaces them with
// fixed words in any name or value, whether the server's or the state's. UUIDs,
// times and the project's directory need no mask.
type Masker interface {
	Mask(text string) string
}

// A Trial is one copy of a scenario, ready for the command under test. Its
// provisioners are counted if each adds a line to a file named NAME.runs.
type Trial struct {
	*Project
	Servers []Server
	Args    []string

	// Expire ends the credentials, or sets a trap that will. It is called just
	// before the command, and not in the unbroken run.
	Expire func()
	// Launch, if set, runs the command in place of Args. It is given the path
	// of plain Terraform or of tfmend.
	Launch func(program string) Result
}

// Oracle sets a scenario up twice. It runs one copy through plain Terraform
// with live credentials and the other through tfmend with an expiry, and checks
// that they end alike. It returns the second run. See Run.WantSame for except.
func Oracle(setUp func() Trial, except ...string) Run {
	unbroken := setUp().Unbroken()
	trial := setUp()
	trial.t.Helper()
	run := trial.Mended()
	run.WantCode(unbroken.Code).WantMessage() // silence would mean that nothing had expired
	return run.WantSame(unbroken, except...)
}

// Unbroken runs plain Terraform with live credentials, which must succeed. Any
// number of other runs can be compared with the outcome.
func (t Trial) Unbroken() Outcome {
	t.t.Helper()
	run := t.Plain()
	run.WantCode(0)
	return run.Outcome()
}

// Plain runs plain Terraform, and does not call Expire.
func (t Trial) Plain() Run {
	t.t.Helper()
	return t.run(t.terraform)
}

// Stuck runs plain Terraform with the expiry, which must make it fail.
func (t Trial) Stuck() Run {
	t.t.Helper()
	t.Expire()
	run := t.Plain()
	run.WantCode(1)
	return run
}

// Mended runs tfmend with the expiry.
func (t Trial) Mended() Run {
	t.t.Helper()
	t.Expire()
	return t.run(Tfmend(t.t))
}

func (t Trial) run(program string) Run {
	t.t.Helper()
	run := Run{Trial: t, earlier: t.counts()}
	if t.Launch != nil {
		run.Result = t.Launch(program)
	} else {
		run.Result = t.Run(t.Command(program, t.Args...))
	}
	return run
}

// A Run is a trial whose command has ended.
type Run struct {
	Result
	Trial Trial

	earlier map[string]int // writes and provisioners that were part of the set-up
}

// Landed lists the writes since the set-up, sorted, each as often as it landed.
func (r Run) Landed() []string {
	var writes []string
	for name, n := range r.Trial.counts() {
		if write, ok := strings.CutPrefix(name, "landed "); ok {
			writes = append(writes, slices.Repeat([]string{write}, n-r.earlier[name])...)
		}
	}
	slices.Sort(writes)
	return writes
}

// WantSame checks that the run has the outcome of another, apart from facts
// whose name contains one of except.
func (r Run) WantSame(want Outcome, except ...string) Run {
	r.t.Helper()
	if differences := r.Outcome().Differences(want, except...); len(differences) > 0 {
		r.t.Errorf("the run ended unlike an unbroken one (-unbroken +this):\n%s\n%s",
			strings.Join(differences, "\n"), r.Result)
	}
	return r
}

// An Outcome is all that a run left behind, with whatever differs between two
// healthy runs set aside.
type Outcome struct {
	Code int
	// Facts are sorted. Their names begin with one of the words "exit", "holds",
	// "landed", "ran", "state", "output" and "check".
	Facts []Fact
}

// A Fact is one value, such as that of "state terraform_data.a.status".
type Fact struct{ Name, Value string }

func (f Fact) String() string { return f.Name + " = " + f.Value }

// Differences lists the facts that only want has, marked "-", and those that
// only o has, marked "+". It leaves out any whose name contains one of except.
func (o Outcome) Differences(want Outcome, except ...string) []string {
	surplus := map[Fact]int{}
	for _, fact := range o.Facts {
		surplus[fact]++
	}
	for _, fact := range want.Facts {
		surplus[fact]--
	}
	var differences []string
	for fact, n := range surplus {
		if n == 0 || slices.ContainsFunc(except, func(part string) bool { return strings.Contains(fact.Name, part) }) {
			continue
		}
		sign := "+"
		if n < 0 {
			sign = "-"
		}
		differences = append(differences, fmt.Sprint(sign, " ", fact))
	}
	slices.SortFunc(differences, func(a, b string) int { return strings.Compare(a[1:], b[1:]) })
	return differences
}
