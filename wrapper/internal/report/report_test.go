package report

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tfmend/wrapper/internal/output"

	"go.uber.org/zap"
)

// underGitHub runs say in a directory of the checkout, and returns what it wrote.
func underGitHub(t *testing.T, dir string, opts Options, json, merged bool, say func(*Reporter)) (stdout, stderr, summary string) {
	t.Helper()
	root := t.TempDir()
	t.Setenv("GITHUB_WORKSPACE", filepath.Join(root, "checkout"))
	dir = filepath.Join(root, "checkout", dir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	create := func(name string) *os.File {
		f, err := os.Create(filepath.Join(root, name))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { f.Close() })
		return f
	}
	read := func(name string) string {
		data, _ := os.ReadFile(filepath.Join(root, name)) // it may never have been written
		return string(data)
	}
	out, errs := create("stdout"), create("stderr")
	if merged {
		errs = out
	}
	opts.GitHub, opts.Log, opts.StepSummary = true, zap.NewNop(), filepath.Join(root, opts.StepSummary)
	c := New(output.New(out, errs, json), opts)
	say(c)
	c.Console.Release(true)
	return read("stdout"), read("stderr"), read("summary")
}

func TestGitHubGetsOneAnnotationForEachMessage(t *testing.T) {
	for _, c := range []struct {
		dir                 string
		say                 func(*Reporter)
		annotation, summary string
	}{
		{".", func(c *Reporter) { c.Fail("run:\n  a <b\n") }, "::error title=tfmend::run:%0A  a <b", "tfmend: run:<br>  a &lt;b"},
		{".", func(c *Reporter) { c.Warn("a\r::error::b") }, "::warning title=tfmend::a ::error::b", "tfmend: a ::error::b"},
		{"eu,1%/app", func(c *Reporter) { c.Announce("x") }, "::notice title=tfmend in eu%2C1%25/app::x", "tfmend in eu,1%/app: x"},
		{".terragrunt-cache/a/b", func(c *Reporter) { c.Announce("x") }, "::notice title=tfmend::x", "tfmend: x"},
		{"../elsewhere", func(c *Reporter) { c.Announce("x") }, "::notice title=tfmend::x", "tfmend: x"},
	} {
		stdout, stderr, summary := underGitHub(t, c.dir, Options{StepSummary: "summary"}, false, false, c.say)
		if stdout != "" || !strings.HasSuffix(stderr, "\n"+c.annotation+"\n") || summary != "\n<p>"+c.summary+"</p>\n\n" {
			t.Errorf("want %q and %q; got stdout %q, stderr %q, summary %q", c.annotation, c.summary, stdout, stderr, summary)
		}
	}
}

func TestGitHubAnnotationStaysOutOfAMergedJSONStream(t *testing.T) {
	stdout, _, summary := underGitHub(t, ".", Options{StepSummary: "summary"}, true, true, func(c *Reporter) { c.Announce("x") })
	if strings.Count(stdout, "\n") != 1 || stdout[0] != '{' || !strings.Contains(summary, "tfmend: x") {
		t.Errorf("got stdout %q, summary %q", stdout, summary)
	}
}

func TestGitHubSummaryThatCannotBeWrittenIsNoError(t *testing.T) {
	_, stderr, _ := underGitHub(t, ".", Options{StepSummary: "absent/summary"}, false, false, func(c *Reporter) { c.Announce("x") })
	if stderr != "tfmend: x\n::notice title=tfmend::x\n" {
		t.Errorf("got stderr %q", stderr)
	}
}

func TestOnlyYesApproves(t *testing.T) {
	for answer, want := range map[string]bool{"yes\n": true, "yes\r\n": true, "": false, "y\n": false, "no\nyes\n": false} {
		underGitHub(t, ".", Options{}, false, false, func(r *Reporter) {
			if got := r.Confirm(t.Context(), strings.NewReader(answer), "Go on?"); got != want {
				t.Errorf("%q approves: %t", answer, got)
			}
		})
	}
}
