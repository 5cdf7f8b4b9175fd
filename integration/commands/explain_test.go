//go:build unix

package commands

import (
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
	"tfmend/rules"
)

// savedAs gives a log in the forms in which it reaches a person.
func savedAs(t *testing.T, log string) map[string]string {
	crlf := strings.ReplaceAll(log, "\n", "\r\n")
	prefixed := func(prefix string) string { return regexp.MustCompile(`(?m)^`).ReplaceAllLiteralString(log, prefix) }
	encoded := func(e encoding.Encoding, text string) string {
		text, err := e.NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	github := prefixed("2030-01-01T00:00:00.1234567Z ") + "##[error]Process completed with exit code 1.\n"
	return map[string]string{
		"as it is":   log,
		"CRLF":       crlf,
		"BOM":        encoded(unicode.UTF8BOM, crlf),
		"PowerShell": encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), crlf),
		"GitHub":     encoded(unicode.UTF8BOM, github),
		"GitLab":     prefixed("2030-01-01T00:00:00.123456Z 01E "),
		"Jenkins":    prefixed("[2030-01-01T00:00:00.123Z] "),
	}
}

func TestExplainReadsRealOutputInEveryForm(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	k := p.Cluster()
	p.Connect(k, stack.Helm)
	p.Write("main.tf", harness.HelmRelease+`
resource "terraform_data" "step" {
  for_each = toset(["<é>"])
  provisioner "local-exec" {
    command = "echo Error: ExpiredToken: the token has expired; exit 1"
  }
}`)
	k.RenewManually()
	k.Expire()
	apply := func(flags ...string) []string { return append([]string{"apply", "-auto-approve"}, flags...) }
	merged := func(flags ...string) string {
		return p.StartMerged(p.TerraformCommand(apply(flags...)...)).Wait().WantCode(1).Stdout
	}
	narrow := p.StartOnTerminal(p.TerraformCommand(apply()...), 40).Wait().WantCode(1).Stdout
	reader := fixture.NewBareMachine(t)

	for output, log := range map[string]string{
		"coloured": merged(), "plain": merged("-no-color"), "json": merged("-json"), "wrapped": narrow,
	} {
		for form, saved := range savedAs(t, log) {
			got := map[string]rules.Verdict{}
			verdicts := fixture.JSONLines[rules.Verdict](t, fixture.Explain(reader.Project, saved, "-json").WantCode(0).WantSilence())
			for _, v := range verdicts {
				got[v.Address] = rules.Verdict{Rule: v.Rule, Retry: v.Retry}
			}
			fixture.WantEqual(t, output+", "+form+": errors", len(verdicts), 2)
			fixture.WantEqual(t, output+", "+form, got, map[string]rules.Verdict{
				"helm_release.app":           {Rule: rules.CredentialExpiry, Retry: true},
				`terraform_data.step["<é>"]`: {Rule: rules.Unknown},
			})
		}
	}
	fixture.WantEqual(t, "requests to the mirror", reader.Site.Requests(), 0)
}

func TestExplainOutput(t *testing.T) {
	t.Parallel()
	p := fixture.NewBareMachine(t).Project
	const log = "\nError: ExpiredToken: for key AKIASECRET\n\n  with aws_vpc.a,\n\nError: No such thing\n\n  with a_b.c[\"<&>\"],\n"
	p.Write("app/my log", log)

	lines := strings.SplitAfter(p.Tfmend("-chdir=app", "mend", "explain", "my log", "-json").WantCode(0).Stdout, "\n")
	if want := `{"rule": "credential-expiry", "address": "aws_vpc.a", "retry": true, "advice": "the AWS session expired; `; !strings.HasPrefix(lines[0], want) {
		t.Errorf("got %s, want it to start %s", lines[0], want)
	}
	fixture.WantEqual(t, "the other lines", lines[1:], []string{`{"rule": "unknown", "address": "a_b.c[\"<&>\"]", "retry": false, "advice": ""}` + "\n", ""})
	fixture.Explain(p, log, "-").WantCode(0).WantHidden("AKIASECRET").WantOutput(
		"Error 1, aws_vpc.a: credential-expiry (can be retried) the AWS session expired",
		`Error 2, a_b.c["<&>"]: unknown (not retried)`)

	for _, nothing := range []string{"", "Apply complete!\n", "E\x00r\x00r\x00o\x00r\x00:\x00 \x00x\x00"} {
		r := fixture.Explain(p, nothing, "-json").WantCode(0).WantMessage("found no Terraform error", "2>&1", "byte order mark")
		fixture.WantEqual(t, "the output", r.Stdout, "")
	}
	fixture.Explain(p, `{"@level":"error","@message":"Error: cut`).WantCode(0).WantMessage("cut short").WantOutput("unknown")
	p.Tfmend("mend", "explain", "absent").WantCode(1).WantMessage("absent", "no such file")
	p.Tfmend("mend", "explain", "app").WantCode(1).WantMessage("app", "is a directory")

	typed := p.StartOnTerminal(p.TfmendCommand("mend", "explain"), 80)
	typed.Await("Ctrl-D")
	typed.Type("Error: Unauthorized\n\x04")
	typed.Wait().WantCode(0).WantOutput("credential-expiry")
}
