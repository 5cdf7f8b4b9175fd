package output

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tfmend/rules"
)

// The body of an error as Terraform lays it out, and what is to be read from it.
const sample = `Error: Upgrade failed

  with module.a["x"].helm_release.web["a, \"b\" c"],
  on main.tf line 9, in resource "helm_release" "web":
   9:   name = (var.a +
  10:     "token expired")
    ├────────────────
    │ var.a is "Unauthorized"

The first paragraph.

  12: indented detail`

var sampleError = rules.Diagnostic{
	Summary: "Upgrade failed",
	Detail:  "The first paragraph.\n\n  12: indented detail",
	Address: `module.a["x"].helm_release.web["a, \"b\" c"]`,
}

func plain(body string) string { return "\n" + body + "\n" }

func boxed(body string) string {
	const rule = "\x1b[31m│\x1b[0m \x1b[0m"
	body = strings.Replace(body, "Error: ", "\x1b[1m\x1b[31mError: \x1b[0m\x1b[1m", 1)
	return "\x1b[31m╷\x1b[0m\x1b[0m\n" + rule + strings.ReplaceAll(body, "\n", "\n"+rule) + "\n\x1b[31m╵\x1b[0m\x1b[0m\n"
}

func scan(output string) []rules.Diagnostic {
	var s errorScanner
	for line := range strings.Lines(output) {
		buf := []byte(line)
		s.Line(buf)
		clear(buf)
	}
	return s.Errors()
}

func wantErrors(t *testing.T, got []rules.Diagnostic, want ...rules.Diagnostic) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestScannerInEachStyle(t *testing.T) {
	const (
		lock     = "Error message: held\nLock Info:\n  ID:        1234\n  Who:       ci@runner\n\n\nTerraform acquires a state lock."
		progress = "a_b.c[\"x y\"] (local-exec): Error: Unauthorized\na_b.c: Still creating... [10s elapsed]\n"
		logLine  = "2030-01-01T00:00:00.000+0100 [ERROR] provider: Error: token expired\n"
	)
	for name, style := range map[string]func(string) string{"plain": plain, "boxed": boxed} {
		t.Run(name, func(t *testing.T) {
			wantErrors(t, scan(style(sample)+style(sample)), sampleError, sampleError)
			wantErrors(t, scan(strings.ReplaceAll(style(sample), "\n", "\r\n")), sampleError)
			wantErrors(t, scan(progress+style(sample)+"Releasing state lock. This may take a few moments...\nmore\n"), sampleError)
			wantErrors(t, scan(style(sample)+progress), sampleError)
			wantErrors(t, scan(strings.ReplaceAll(style(sample), "\n", "\n"+logLine)), sampleError)

			warning := style("Warning: Old\n\nThe server said\nError: Unauthorized")
			wantErrors(t, scan(warning+style(sample)+warning), sampleError)

			wantErrors(t, scan(style("Error: Error acquiring the state lock\n\n"+lock)),
				rules.Diagnostic{Summary: "Error acquiring the state lock", Detail: lock})

			// A summary's later lines come before the address.
			const cause = "See the page about providing credentials.\n\nError: session expired"
			wantErrors(t, scan(style("Error: No credentials\n\n"+cause+"\n\n  with provider[\"example.com/a/b\"],\n  on a.tf line 1:\n   1: x")),
				rules.Diagnostic{Summary: "No credentials", Detail: cause, Address: `provider["example.com/a/b"]`})

			wantErrors(t, scan(style("Error: Failed\n\nOriginal\nError: wrapped")+style("Error: Next")),
				rules.Diagnostic{Summary: "Failed", Detail: "Original\nError: wrapped"}, rules.Diagnostic{Summary: "Next"})

			const output = "Output:\n\nError: Unauthorized"
			provisioner := style("Error: local-exec provisioner error\n\n  with a_b.c,\n  on a.tf line 1:\n   1: x\n\n" + output)
			failed := rules.Diagnostic{Summary: "local-exec provisioner error", Detail: output, Address: "a_b.c"}
			wantErrors(t, scan(provisioner+style(sample)), failed, sampleError)
			wantErrors(t, scan(provisioner+style("Error: Failed to save state")), failed, rules.Diagnostic{Summary: "Failed to save state"})
		})
	}
}

func TestErrorsWithoutAHeading(t *testing.T) {
	wantErrors(t, scan("\x1b[31mError refreshing state: Unauthorized\x1b[0m\x1b[0m\n"),
		rules.Diagnostic{Summary: "Error refreshing state: Unauthorized"})
	wantErrors(t, scan(plain("Warning: Old\n\nText.")+"Failed to load state: denied\n\tstatus code: 403\n"),
		rules.Diagnostic{Summary: "Failed to load state: denied", Detail: "\tstatus code: 403"})
	wantErrors(t, scan("Errors = 3\nFailed = true\n      + text = \"Error: x\"\n          Error: in a heredoc\n"))
}

func TestScannerMemoryIsBounded(t *testing.T) {
	got := scan(boxed("Error: Long\n" + strings.Repeat("0123456789\n", maxText)))
	if len(got) != 1 || len(got[0].Detail) > maxText {
		t.Errorf("a long error gave %d errors, or too much detail", len(got))
	}
	for body, count := range map[string]int{"": maxErrors + 1, strings.Repeat("x", maxText): maxTotal/maxText + 1} {
		got = scan(strings.Repeat(boxed("Error: Unauthorized\n"+body), count))
		if len(got) > count || got[len(got)-1] != Unread {
			t.Errorf("%d errors were read as %d, with no mark of the overflow", count, len(got))
		}
	}
	if v := (rules.Set{}).Classify(Unread); v.Retry {
		t.Errorf("an overflow is retried: %+v", v)
	}
}

var ordinaryLine = []byte("\x1b[0m\x1b[1mhelm_release.web: Still creating... [10s elapsed]\x1b[0m")

func TestOrdinaryLinesAllocateNothing(t *testing.T) {
	var s errorScanner
	if n := testing.AllocsPerRun(100, func() { s.Line(ordinaryLine) }); n != 0 {
		t.Errorf("%v allocations a line", n)
	}
}

func BenchmarkOrdinaryLine(b *testing.B) {
	var s errorScanner
	for b.Loop() {
		s.Line(ordinaryLine)
	}
}

func FuzzScanner(f *testing.F) {
	for _, seed := range []string{plain(sample), boxed(sample), "\x1b[", "│ Error: a\nError: b\n  with a.b,", "Warning: a\n\nb\nError: c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, before string) {
		// Whatever came before, a whole box is read as it is.
		output := before + "\n" + boxed(sample)
		got := scan(output)
		if len(got) == 0 || got[len(got)-1] != sampleError {
			t.Errorf("got %q", got)
		}
		if _, err := ReadErrors(strings.NewReader(output)); err != nil {
			t.Error(err)
		}
	})
}
