//go:build unix

package passthrough

import (
	"fmt"
	"html"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/stack"
)

// awkwardKey holds what the runner, Markdown and HTML would each act on. An
// address spells it the same way, with \n as two characters.
const awkwardKey = `"%0A::stop-commands::x\n::error::y ##[error]z </p><img src=x> [a](b) 100%"`

func TestGitHubAnnotationsAndSummary(t *testing.T) {
	fixture.InEveryVariant(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", `variable "value" { default = "old" }`+fixture.ConfigMap("app", "var.value", "for_each = toset(["+awkwardKey+"])"))
		s.Deploy()
		s.Setenv("GITHUB_ACTIONS", "true")
		s.Setenv("GITHUB_WORKSPACE", s.Dir)
		s.Setenv("GITHUB_STEP_SUMMARY", s.Path("summary.md"))
		s.Mend("plan", "-out=saved", "-var=value=new").WantCode(0).WantSilence()
		fixture.WantEqual(t, "a healthy run wrote a summary", s.Exists("summary.md"), false)

		k.Expire()
		r := s.Tfmend("apply", fmt.Sprint("-json=", s.JSON), "saved").WantCode(0).WantApplies(2)
		fixture.WantEqual(t, "the value in the cluster", k.Value("app"), "new")
		if s.JSON {
			r.Events()
		} else if strings.Contains(r.Stdout, "tfmend") {
			t.Errorf("tfmend wrote to stdout\n%s", r)
		}

		messages := strings.Split(r.WantMessage("kubernetes_config_map.app[", "<img src=x>", "credentials expired").Messages(), "\n")
		var annotations, summary []string
		unescape := strings.NewReplacer("%0A", "\n", "%0D", "\r", "%25", "%")
		for line := range strings.Lines(r.Stderr) {
			// The runner takes for a command any line that starts so.
			if line = strings.TrimSpace(line); strings.HasPrefix(line, "::") {
				annotations = append(annotations, unescape.Replace(strings.Replace(line, "::notice title=tfmend::", "tfmend: ", 1)))
			}
		}
		for paragraph := range strings.SplitSeq(strings.TrimSpace(s.Read("summary.md")), "\n\n") {
			text := strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(paragraph), "<p>"), "</p>")
			if strings.ContainsAny(text, "<>\n") {
				t.Errorf("the summary has markup in %q", paragraph)
			}
			summary = append(summary, html.UnescapeString(text))
		}
		fixture.WantEqual(t, "annotations", annotations, messages)
		fixture.WantEqual(t, "the summary", summary, messages)
		fixture.WantEqual(t, "commands of the older form", strings.Count(r.Messages(), "##["), 0)

		fixture.WantEqual(t, "show -json", s.Tfmend("show", "-json").WantCode(0).Stdout, s.Terraform("show", "-json").Stdout)
	})
}
