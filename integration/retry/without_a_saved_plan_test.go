//go:build unix

package retry

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

var beforeUpdatingA = fixture.JustBefore(http.MethodPatch, "configmaps/a")

// deployedA has one ConfigMap, which follows var.value, and whatever more is given.
func deployedA(t *testing.T, more string) fixture.Play {
	t.Helper()
	p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
	p.Write("main.tf", fixture.ValueVariable+fixture.ConfigMap("a", "var.value", "")+more)
	p.Deploy()
	return p
}

// A second read of a pipe finds nothing, and the defaults would destroy the instance.
func TestVarFileFromAPipeServesEveryAttempt(t *testing.T) {
	setUp := func(t *testing.T, script string, at fixture.Cut) harness.Trial {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
		p.Write("main.tf", fixture.ValueVariable+"variable \"names\" {\n  type    = list(string)\n  default = []\n}"+
			fixture.ConfigMap("a", "var.value", "for_each = toset(var.names)"))
		p.Deploy(`-var=names=["one"]`)
		p.Write("prod.tfvars", "names = [\"one\"]\nvalue = \"new\"\n")
		trial := p.Applying(at)
		trial.Launch = func(program string) harness.Result { return p.Run(p.Command("bash", "-c", script, program)) }
		return trial
	}
	const apply = `"$0" apply -auto-approve -var-file=`
	type pipe struct {
		script string
		at     fixture.Cut
	}
	substituted := apply + "<(cat prod.tfvars)"
	fixture.InParallel(t, fixture.QuickCases(t, []string{"substitution"}, map[string]pipe{
		"substitution":          {substituted, beforeUpdatingA},
		"substitution-planning": {substituted, fixture.JustBefore(http.MethodGet, "configmaps/a")},
		"stdin":                 {"cat prod.tfvars | " + apply + "/dev/stdin", beforeUpdatingA},
		"fifo":                  {"mkfifo fifo; cat prod.tfvars >fifo & " + apply + "fifo", beforeUpdatingA},
	}), func(t *testing.T, c pipe) {
		run := harness.Oracle(func() harness.Trial { return setUp(t, c.script, c.at) })
		fixture.WantEqual(t, "the value", fixture.PlayOf(t, run).K.Value("a"), "new")
	})
}

func TestWorkspaceSelectedMeanwhileIsLeftAlone(t *testing.T) {
	t.Parallel()
	run := recovers(func() harness.Trial {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
		p.Write("main.tf", fixture.ValueVariable+fixture.ConfigMap("a", `"${terraform.workspace} ${var.value}"`, ""))
		p.Terraform("workspace", "new", "prod").WantCode(0)
		p.Terraform("workspace", "new", "dev").WantCode(0)
		p.Deploy()
		trial := p.Applying(beforeUpdatingA.Meanwhile(func() { p.Write(".terraform/environment", "prod") }))
		trial.Launch = func(program string) harness.Result {
			defer p.Setenv("TF_WORKSPACE", "dev") // the state to compare
			return p.Run(p.Command(program, "apply", "-auto-approve", fixture.ToNew))
		}
		return trial
	})
	fixture.WantEqual(t, "prod has a state", run.Trial.Exists("terraform.tfstate.d/prod/terraform.tfstate"), false)
}

func TestFileChangedMeanwhileStopsTheResume(t *testing.T) {
	type change struct{ file, text string }
	fixture.InParallel(t, map[string]change{
		"block-deleted": {"main.tf", fixture.ValueVariable},
		"var-file":      {"terraform.tfvars", `value = "unapproved"`},
	}, func(t *testing.T, c change) {
		p := deployedA(t, "")
		p.Write("terraform.tfvars", `value = "new"`)
		approved := p.Read(c.file)
		at := beforeUpdatingA.Meanwhile(func() { p.Write(c.file, c.text) })

		fixture.WantLanded(t, fixture.Stops(p.Applying(at, "-auto-approve"), c.file, "has changed"))
		p.Write(c.file, approved)
		fixture.WantEqual(t, "the next plan", p.Pending(), fixture.Changes{"kubernetes_config_map.a": "update"})
	})
}

// The source moves on between the attempts, so a new plan has an update that nobody saw.
func TestOnlyPrintedChangesAreResumed(t *testing.T) {
	t.Parallel()
	p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
	p.Write("tag.txt", "v1")
	p.Write("main.tf", fixture.ValueVariable+tagSource+fixture.ConfigMap("a", "var.value", "")+
		fixture.ConfigMap("unprinted", "data.local_file.tag.content", "")+`
resource "terraform_data" "owed" {
  depends_on = [kubernetes_config_map.a]
  provisioner "local-exec" { command = "echo >>owed.runs" }
  lifecycle { create_before_destroy = true }
}`)
	p.Deploy()
	at := beforeUpdatingA.Meanwhile(func() { p.Write("tag.txt", "v2") })
	run := p.Applying(at, "-auto-approve", fixture.ToNew, "-replace=terraform_data.owed").Mended()

	run.WantCode(0).WantApplies(2)
	fixture.WantLanded(t, run, "PATCH configmaps/a")
	fixture.WantEqual(t, "runs of the step to be replaced", p.Runs("owed"), 2)
	fixture.WantEqual(t, "the next plan", p.Pending(fixture.ToNew), fixture.Changes{"kubernetes_config_map.unprinted": "update"})
}

// A ConfigMap's name comes from the source, and a new name replaces it.
func TestUpdateThatBecameAReplacementStopsTheResume(t *testing.T) {
	t.Parallel()
	p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
	p.Write("tag.txt", "v1")
	p.Write("main.tf", fixture.ValueVariable+tagSource+fixture.ConfigMap("a", "var.value", "")+strings.Replace(
		fixture.ConfigMap("b", "var.value", fixture.DependsOn("kubernetes_config_map.a")), `= "b"`, "= data.local_file.tag.content", 1))
	p.Deploy()
	at := beforeUpdatingA.Meanwhile(func() { p.Write("tag.txt", "v2") })
	run := fixture.Stops(p.Applying(at, "-auto-approve", fixture.ToNew), "kubernetes_config_map.b")
	fixture.WantLanded(t, run)
	p.Write("tag.txt", "v1")
	p.Follow(run.Result, "To go on")
	fixture.WantLanded(t, run, "PATCH configmaps/a", "PATCH configmaps/v1")
}

const tagSource = "\ndata \"local_file\" \"tag\" { filename = \"tag.txt\" }\n"

// A second plan knows other values for these outputs than the ones that were applied.
func TestOutputsComeFromWhatWasApplied(t *testing.T) {
	t.Parallel()
	run := recovers(func() harness.Trial {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
		p.Write("tag.txt", "v1")
		p.Write("main.tf", tagSource+fixture.ConfigMap("tag", "data.local_file.tag.content", "")+
			fixture.ConfigMap("time", "plantimestamp()", "")+
			fixture.ConfigMap("last", `"same"`, fixture.DependsOn("kubernetes_config_map.tag", "kubernetes_config_map.time"))+`
output "tag" { value = kubernetes_config_map.tag.data.value }
output "time" { value = kubernetes_config_map.time.data.value }`)
		return p.Applying(fixture.JustBefore(http.MethodPost, "configmaps/last").Meanwhile(func() {
			p.Write("tag.txt", "v2")
			time.Sleep(time.Second) // plantimestamp() counts whole seconds
		}), "-auto-approve")
	})
	p := fixture.PlayOf(t, run)
	fixture.WantEqual(t, "the time in the output", string(p.State().Outputs["time"].Value), strconv.Quote(p.K.Value("time")))
}

// tfmend may keep the first value or stop, but must not deploy the second.
func TestSourceThatMovedOnMeanwhileIsNotDeployed(t *testing.T) {
	t.Parallel()
	p := deployedA(t, "")
	p.Write("tag.txt", "v1")
	p.Write("b.tf", tagSource+fixture.ConfigMap("b", "data.local_file.tag.content", fixture.DependsOn("kubernetes_config_map.a")))
	run := p.Applying(beforeUpdatingA.Meanwhile(func() { p.Write("tag.txt", "v2") }), "-auto-approve", fixture.ToNew).Mended()
	if run.Code == 0 {
		fixture.WantEqual(t, "the deployed tag", p.K.Value("b"), "v1")
		return
	}
	run.WantCode(1).WantMessage("data.local_file.tag")
	fixture.WantLanded(t, run)
}
