//go:build unix

package retry

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A stopCase is an apply that tfmend must not retry, and the way from there to an unbroken apply's result.
type stopCase struct {
	// before is deployed first, if it is set. config is then applied, with args or else from a saved plan.
	before, config string
	args           []string
	providers      []stack.Provider
	at             func(fixture.Play) fixture.Cut

	says string
	// byHand does what the stop asks for in words, and follow names the commands that it offers.
	byHand func(fixture.Play)
	follow []string
	// except names the facts that following them leaves unlike an unbroken apply.
	except []string
}

func (c stopCase) setUp(t *testing.T) (fixture.Play, harness.Trial) {
	p := fixture.NewPlay(t, fixture.Usual, append(c.providers, stack.Kubernetes)...)
	p.Setenv("TFMEND_REFRESH_COMMAND", "true")
	p.Setenv("KUBECONFIG", p.K.Kubeconfig())
	p.K.StartPods()
	p.Write("a.txt", "approved")
	if c.before != "" {
		p.Write("main.tf", c.before)
		p.Deploy()
	}
	p.Write("main.tf", c.config)
	if c.args == nil {
		return p, p.Applying(c.at(p), fixture.BySavedPlan(p.Scenario)...)
	}
	return p, p.Applying(c.at(p), c.args...)
}

func (c stopCase) test(t *testing.T) {
	_, healthy := c.setUp(t)
	unbroken := healthy.Unbroken()
	p, trial := c.setUp(t)
	run := trial.MendedNoWorse(unbroken, func() harness.Outcome {
		plain, trial := c.setUp(t)
		return trial.Twice(func() { plain.Terraform("apply", "-auto-approve") })
	})
	run.WantCode(1).WantApplies(1).WantMessage("not retrying: ", c.says)
	if said := run.Messages(); strings.Contains(said, "resuming") || strings.Contains(said, "set TFMEND_REFRESH_COMMAND") {
		t.Errorf("want neither a promise to resume nor advice on what is set already\n%s", run)
	}
	if c.byHand != nil {
		c.byHand(p)
	}
	p.Follow(run.Result, c.follow...)
	run.WantSame(unbroken, append(c.except, "exit code")...)
}

func always(c fixture.Cut) func(fixture.Play) fixture.Cut {
	return func(fixture.Play) fixture.Cut { return c }
}

var autoApproved = []string{"-auto-approve"}

func writeOnlySecret(name, value, extra string) string {
	return fmt.Sprintf(`
resource "kubernetes_secret_v1" %q {
  metadata {
    name      = %[1]q
    namespace = local.namespace
  }
  data_wo          = { value = "%s${%s}" }
  data_wo_revision = var.revision
  %s
}
`, name, harness.WriteOnlyMark, value, extra)
}

const revisionVariable = "variable \"revision\" { default = 1 }\n"

func raiseRevision(p fixture.Play) { p.Setenv("TF_VAR_revision", "2") }

var onePasswordInTwoSecrets = revisionVariable + `
ephemeral "random_password" "it" { length = 16 }
locals { password = uuidv5("dns", ephemeral.random_password.it.result) }` +
	writeOnlySecret("first", "local.password", "") +
	writeOnlySecret("second", "local.password", fixture.DependsOn("kubernetes_secret_v1.first"))

func TestStopsAndTheirCommands(t *testing.T) {
	fixture.InParallel(t, map[string]stopCase{
		"a tainted secret that shares its password": {
			config: onePasswordInTwoSecrets, providers: []stack.Provider{stack.Random},
			at:   always(afterCreating("secrets/first")),
			says: "a write-only argument", follow: []string{"Then, or to replace it"}, except: []string{"landed"},
		},
		"a value that has become write-only": {
			before: strings.Replace(plainSecret, `"secret"`, `"old"`, 1),
			config: revisionVariable + writeOnlySecret("a", `"new"`, ""),
			at:     always(fixture.JustAfter(http.MethodPatch, "secrets/a")),
			says:   "may or may not have reached", byHand: raiseRevision, follow: []string{"To be sure"},
			except: []string{"landed", "data_wo_revision", "identity"},
		},
		"a file that is rewritten": {
			config: fixture.ConfigMap("a", `file("${each.key}.txt")`, `for_each = toset(["a"])`), args: autoApproved,
			at: func(p fixture.Play) fixture.Cut {
				return fixture.JustBefore(http.MethodPost, "configmaps/a").Meanwhile(func() { p.Write("a.txt", "unapproved") })
			},
			says: "reads a file", byHand: func(p fixture.Play) { p.Write("a.txt", "approved") }, follow: []string{"To go on"},
		},
	}, func(t *testing.T, c stopCase) { c.test(t) })
}

func TestHotFixOfAnotherKeyIsNotReverted(t *testing.T) {
	t.Parallel()
	run := recovers(func() harness.Trial {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
		p.Write("main.tf", fixture.ValueVariable+fixture.ConfigMap("a", `var.value, other = "declared"`, ""))
		p.Deploy()
		p.SavePlan(fixture.ToNew)
		p.Patch("configmaps/a", `{"data": {"other": "hot-fix"}}`)
		return p.Applying(beforeUpdatingA, "saved")
	})
	fixture.WantEqual(t, "the data", fixture.PlayOf(t, run).K.Get("configmaps", "a").Data, map[string]string{"value": "new", "other": "hot-fix"})
}

// Without colour, and with both streams in one file, nothing marks the lines that an error quotes.
func TestNestedProgressInsideAnErrorIsNotBelieved(t *testing.T) {
	t.Parallel()
	s := fixture.NewBusyProject(t, 2, fixture.BusyRule+`replace_tainted = ["terraform_data"]`)
	s.Write("answer", "the build server is busy\nterraform_data.app: Modifying... [id=1]\n"+
		"terraform_data.app: Modifications complete after 0s [id=1]\n")
	s.Write("app.tf", `resource "terraform_data" "app" { input = "old" }`)
	s.Deploy("-target=terraform_data.app")
	s.Write("app.tf", "resource \"terraform_data\" \"app\" {\ninput = \"new\"\n"+fixture.DependsOn("terraform_data.busy")+"\n}")
	s.SavePlan()
	s.Run(s.Command("sh", "-c", `"$0" apply -no-color saved 2>&1`, harness.Tfmend(t))).
		WantCode(1).WantApplies(1).WantOutput("read as Terraform's own progress", "`terraform plan`")
	fixture.WantEqual(t, "the update in the next plan", s.Pending()["terraform_data.app"], "update")
}

func TestBackslashInCLIArgsIsReadAsTerraformReadsIt(t *testing.T) {
	t.Parallel()
	s := fixture.NewBusyProject(t, 2, fixture.BusyRule)
	s.Write("user.tf", "variable \"v\" {}\noutput \"v\" { value = var.v }")
	s.Setenv("TF_CLI_ARGS_apply", `-var "v=CORP\tom"`)
	s.Mend("apply", "-auto-approve").WantCode(0).WantApplies(2).WantOutput(`+ v = "CORPtom"`)
	fixture.WantEqual(t, "the output", string(s.State().Outputs["v"].Value), `"CORPtom"`)
}

func TestConsolidatedErrorsAreNotRetried(t *testing.T) {
	t.Parallel()
	s := fixture.Scenario{Project: harness.New(t, stack.OpenTofu), T: t}
	s.Write(".tfmend.hcl", fixture.BusyRule)
	s.Write("a.txt", "the build server is busy")
	s.Write("b.txt", "the build server is busy, or the migration is broken") // OpenTofu may show either error
	s.Write("main.tf", `resource "terraform_data" "step" {
  for_each = toset(["a", "b"])
  provisioner "local-exec" { command = "echo >>${each.key}.runs; cat ${each.key}.txt; exit 1" }
}`)
	stop := s.Mend("apply", "-auto-approve", "-consolidate-errors").WantCode(1).WantApplies(1).WantMessage("-consolidate-errors")
	fixture.WantEqual(t, "runs of the broken step", s.Runs("b"), 1)

	s.Write("main.tf", strings.Replace(s.Read("main.tf"), "exit 1", "true", 1))
	s.Follow(stop, "To go on")
	fixture.WantEqual(t, "the next plan", s.Pending(), nil)
}

func TestFileThatOpenTofuIgnoresDoesNotStopTheRetry(t *testing.T) {
	t.Parallel()
	s := fixture.Scenario{Project: harness.New(t, stack.OpenTofu), T: t}
	s.Write(".tfmend.hcl", fixture.BusyRule+`replace_tainted = ["terraform_data"]`)
	s.Write("answer", "the build server is busy\n")
	s.Write("main.tofu", fixture.BusyStep(2))
	s.Write("main.tf", `resource "terraform_data" "ignored" {}`)
	s.Mend("apply", fixture.BySavedPlan(s)...).WantCode(0).WantApplies(2)
	fixture.WantEqual(t, "the state", s.State().Addresses(), []string{"terraform_data.busy", "terraform_data.first"})
}

func TestClosingCountIsTheWholeRuns(t *testing.T) {
	fixture.InParallel(t, map[string]bool{"text": false, "json": true}, func(t *testing.T, json bool) {
		p := fixture.NewPlay(t, fixture.Variant{Program: stack.Terraform, JSON: json}, stack.Kubernetes)
		fixture.HandMade(p.K, "imported", "same")
		p.Write("main.tf", p.ImportBlock("imported")+fixture.ConfigMap("imported", `"same"`, "")+fixture.ConfigMap("a", `"same"`, "")+
			fixture.ConfigMap("b", `"same"`, fixture.DependsOn("kubernetes_config_map.a", "kubernetes_config_map.imported")))
		run := p.Applying(fixture.JustBefore(http.MethodPost, "configmaps/b"), fixture.BySavedPlan(p.Scenario)...).Mended()
		run.WantCode(0).WantApplies(2).WantOutput("Apply complete! Resources: 1 imported, 2 added, 0 changed, 0 destroyed.")
		if json {
			run.WantOutput(`"add":2`, `"import":1`)
		}
	})
}
