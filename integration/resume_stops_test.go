//go:build unix

package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A stopCase is an apply that tfmend must not retry, and the way from there to an unbroken apply's result.
type stopCase struct {
	// before is deployed first, if it is set. config is then applied, with args or else from a saved plan.
	before, config string
	args           []string
	providers      []stack.Provider
	at             func(play) cut

	says string
	// byHand does what the stop asks for in words, and follow names the commands that it offers.
	byHand func(play)
	follow []string
	// except names the facts that following them leaves unlike an unbroken apply.
	except []string
}

func (c stopCase) setUp(t *testing.T) (play, harness.Trial) {
	p := newPlay(t, usual, append(c.providers, stack.Kubernetes)...)
	p.Setenv("TFMEND_REFRESH_COMMAND", "true")
	p.Setenv("KUBECONFIG", p.k.Kubeconfig())
	p.k.StartPods()
	p.Write("a.txt", "approved")
	if c.before != "" {
		p.Write("main.tf", c.before)
		p.deploy()
	}
	p.Write("main.tf", c.config)
	if c.args == nil {
		return p, p.applying(c.at(p), bySavedPlan(p.scenario)...)
	}
	return p, p.applying(c.at(p), c.args...)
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
	p.follow(run.Result, c.follow...)
	run.WantSame(unbroken, append(c.except, "exit code")...)
}

func always(c cut) func(play) cut { return func(play) cut { return c } }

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

func raiseRevision(p play) { p.Setenv("TF_VAR_revision", "2") }

var onePasswordInTwoSecrets = revisionVariable + `
ephemeral "random_password" "it" { length = 16 }
locals { password = uuidv5("dns", ephemeral.random_password.it.result) }` +
	writeOnlySecret("first", "local.password", "") +
	writeOnlySecret("second", "local.password", dependsOn("kubernetes_secret_v1.first"))

func TestStopsAndTheirCommands(t *testing.T) {
	inParallel(t, map[string]stopCase{
		"a tainted secret that shares its password": {
			config: onePasswordInTwoSecrets, providers: []stack.Provider{stack.Random},
			at:   always(afterCreating("secrets/first")),
			says: "a write-only argument", follow: []string{"Then, or to replace it"}, except: []string{"landed"},
		},
		"a value that has become write-only": {
			before: strings.Replace(plainSecret, `"secret"`, `"old"`, 1),
			config: revisionVariable + writeOnlySecret("a", `"new"`, ""),
			at:     always(justAfter(http.MethodPatch, "secrets/a")),
			says:   "may or may not have reached", byHand: raiseRevision, follow: []string{"To be sure"},
			except: []string{"landed", "data_wo_revision", "identity"},
		},
		"a file that is rewritten": {
			config: configMap("a", `file("${each.key}.txt")`, `for_each = toset(["a"])`), args: autoApproved,
			at: func(p play) cut {
				return justBefore(http.MethodPost, "configmaps/a").meanwhile(func() { p.Write("a.txt", "unapproved") })
			},
			says: "reads a file", byHand: func(p play) { p.Write("a.txt", "approved") }, follow: []string{"To go on"},
		},
	}, func(t *testing.T, c stopCase) { c.test(t) })
}

func TestHotFixOfAnotherKeyIsNotReverted(t *testing.T) {
	t.Parallel()
	run := recovers(func() harness.Trial {
		p := newPlay(t, usual, stack.Kubernetes)
		p.Write("main.tf", valueVariable+configMap("a", `var.value, other = "declared"`, ""))
		p.deploy()
		p.savePlan(toNew)
		p.patch("configmaps/a", `{"data": {"other": "hot-fix"}}`)
		return p.applying(beforeUpdatingA, "saved")
	})
	wantEqual(t, "the data", playOf(t, run).k.Get("configmaps", "a").Data, map[string]string{"value": "new", "other": "hot-fix"})
}

// Without colour, and with both streams in one file, nothing marks the lines that an error quotes.
func TestNestedProgressInsideAnErrorIsNotBelieved(t *testing.T) {
	t.Parallel()
	s := newBusyProject(t, 2, busyRule+`replace_tainted = ["terraform_data"]`)
	s.Write("answer", "the build server is busy\nterraform_data.app: Modifying... [id=1]\n"+
		"terraform_data.app: Modifications complete after 0s [id=1]\n")
	s.Write("app.tf", `resource "terraform_data" "app" { input = "old" }`)
	s.deploy("-target=terraform_data.app")
	s.Write("app.tf", "resource \"terraform_data\" \"app\" {\ninput = \"new\"\n"+dependsOn("terraform_data.busy")+"\n}")
	s.savePlan()
	s.Run(s.Command("sh", "-c", `"$0" apply -no-color saved 2>&1`, harness.Tfmend(t))).
		WantCode(1).WantApplies(1).WantOutput("read as Terraform's own progress", "`terraform plan`")
	wantEqual(t, "the update in the next plan", s.Pending()["terraform_data.app"], "update")
}

func TestBackslashInCLIArgsIsReadAsTerraformReadsIt(t *testing.T) {
	t.Parallel()
	s := newBusyProject(t, 2, busyRule)
	s.Write("user.tf", "variable \"v\" {}\noutput \"v\" { value = var.v }")
	s.Setenv("TF_CLI_ARGS_apply", `-var "v=CORP\tom"`)
	s.mend("apply", "-auto-approve").WantCode(0).WantApplies(2).WantOutput(`+ v = "CORPtom"`)
	wantEqual(t, "the output", string(s.State().Outputs["v"].Value), `"CORPtom"`)
}

func TestConsolidatedErrorsAreNotRetried(t *testing.T) {
	t.Parallel()
	s := scenario{Project: harness.New(t, stack.OpenTofu), t: t}
	s.Write(".tfmend.hcl", busyRule)
	s.Write("a.txt", "the build server is busy")
	s.Write("b.txt", "the migration is broken")
	s.Write("main.tf", `resource "terraform_data" "step" {
  for_each = { a = 0, b = 1 }
  provisioner "local-exec" { command = "sleep ${each.value}; echo >>${each.key}.runs; cat ${each.key}.txt; exit 1" }
}`)
	s.mend("apply", "-auto-approve", "-consolidate-errors").WantCode(1).WantApplies(1).WantMessage("-consolidate-errors")
	wantEqual(t, "runs of the broken step", s.runs("b"), 1)
}

func TestFileThatOpenTofuIgnoresDoesNotStopTheRetry(t *testing.T) {
	t.Parallel()
	s := scenario{Project: harness.New(t, stack.OpenTofu), t: t}
	s.Write(".tfmend.hcl", busyRule+`replace_tainted = ["terraform_data"]`)
	s.Write("answer", "the build server is busy\n")
	s.Write("main.tofu", busyStep(2))
	s.Write("main.tf", `resource "terraform_data" "ignored" {}`)
	s.mend("apply", bySavedPlan(s)...).WantCode(0).WantApplies(2)
	wantEqual(t, "the state", s.State().Addresses(), []string{"terraform_data.busy", "terraform_data.first"})
}

func TestClosingCountIsTheWholeRuns(t *testing.T) {
	inParallel(t, map[string]bool{"text": false, "json": true}, func(t *testing.T, json bool) {
		p := newPlay(t, variant{stack.Terraform, json}, stack.Kubernetes)
		handMade(p.k, "imported", "same")
		p.Write("main.tf", p.importBlock("imported")+configMap("imported", `"same"`, "")+configMap("a", `"same"`, "")+
			configMap("b", `"same"`, dependsOn("kubernetes_config_map.a", "kubernetes_config_map.imported")))
		run := p.applying(justBefore(http.MethodPost, "configmaps/b"), bySavedPlan(p.scenario)...).Mended()
		run.WantCode(0).WantApplies(2).WantOutput("Apply complete! Resources: 1 imported, 2 added, 0 changed, 0 destroyed.")
		if json {
			run.WantOutput(`"add":2`, `"import":1`)
		}
	})
}
