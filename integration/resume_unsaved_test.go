//go:build unix

package integration

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

var beforeUpdatingA = justBefore(http.MethodPatch, "configmaps/a")

// deployedA has one ConfigMap, which follows var.value, and whatever more is given.
func deployedA(t *testing.T, more string) play {
	t.Helper()
	p := newPlay(t, usual, stack.Kubernetes)
	p.Write("main.tf", valueVariable+configMap("a", "var.value", "")+more)
	p.deploy()
	return p
}

// A second read of a pipe finds nothing, and the defaults would destroy the instance.
func TestVarFileFromAPipeServesEveryAttempt(t *testing.T) {
	setUp := func(t *testing.T, script string, at cut) harness.Trial {
		p := newPlay(t, usual, stack.Kubernetes)
		p.Write("main.tf", valueVariable+"variable \"names\" {\n  type    = list(string)\n  default = []\n}"+
			configMap("a", "var.value", "for_each = toset(var.names)"))
		p.deploy(`-var=names=["one"]`)
		p.Write("prod.tfvars", "names = [\"one\"]\nvalue = \"new\"\n")
		trial := p.applying(at)
		trial.Launch = func(program string) harness.Result { return p.Run(p.Command("bash", "-c", script, program)) }
		return trial
	}
	const apply = `"$0" apply -auto-approve -var-file=`
	type pipe struct {
		script string
		at     cut
	}
	substituted := apply + "<(cat prod.tfvars)"
	inParallel(t, map[string]pipe{
		"substitution":          {substituted, beforeUpdatingA},
		"substitution-planning": {substituted, justBefore(http.MethodGet, "configmaps/a")},
		"stdin":                 {"cat prod.tfvars | " + apply + "/dev/stdin", beforeUpdatingA},
		"fifo":                  {"mkfifo fifo; cat prod.tfvars >fifo & " + apply + "fifo", beforeUpdatingA},
	}, func(t *testing.T, c pipe) {
		run := harness.Oracle(func() harness.Trial { return setUp(t, c.script, c.at) })
		wantEqual(t, "the value", playOf(t, run).k.Value("a"), "new")
	})
}

func TestWorkspaceSelectedMeanwhileIsLeftAlone(t *testing.T) {
	t.Parallel()
	run := recovers(func() harness.Trial {
		p := newPlay(t, usual, stack.Kubernetes)
		p.Write("main.tf", valueVariable+configMap("a", `"${terraform.workspace} ${var.value}"`, ""))
		p.Terraform("workspace", "new", "prod").WantCode(0)
		p.Terraform("workspace", "new", "dev").WantCode(0)
		p.deploy()
		trial := p.applying(beforeUpdatingA.meanwhile(func() { p.Write(".terraform/environment", "prod") }))
		trial.Launch = func(program string) harness.Result {
			defer p.Setenv("TF_WORKSPACE", "dev") // the state to compare
			return p.Run(p.Command(program, "apply", "-auto-approve", toNew))
		}
		return trial
	})
	wantEqual(t, "prod has a state", run.Trial.Exists("terraform.tfstate.d/prod/terraform.tfstate"), false)
}

func TestFileChangedMeanwhileStopsTheResume(t *testing.T) {
	type change struct{ file, text string }
	inParallel(t, map[string]change{
		"block-deleted": {"main.tf", valueVariable},
		"var-file":      {"terraform.tfvars", `value = "unapproved"`},
	}, func(t *testing.T, c change) {
		p := deployedA(t, "")
		p.Write("terraform.tfvars", `value = "new"`)
		approved := p.Read(c.file)
		at := beforeUpdatingA.meanwhile(func() { p.Write(c.file, c.text) })

		wantLanded(t, stops(p.applying(at, "-auto-approve"), c.file, "has changed"))
		p.Write(c.file, approved)
		wantEqual(t, "the next plan", p.Pending(), changes{"kubernetes_config_map.a": "update"})
	})
}

func TestVarFileWhoseTokenWasRenewedServesTheResume(t *testing.T) {
	setUp := func(t *testing.T, valueAfterRenewal string) harness.Trial {
		p := newPlay(t, usual, stack.Kubernetes)
		p.tokenFrom("var.token")
		p.Write("main.tf", valueVariable+configMap("a", "var.value", "")+`variable "token" { sensitive = true }`)
		writeVars := p.WriteScript("write-vars",
			`printf 'token = "%s"\nvalue = "%s"\n' "$(cat '`+p.k.TokenFile()+`')" "$1" >terraform.tfvars`)
		p.deploy("-var=token=" + p.k.Token())
		p.Run(p.Command(writeVars, "new")).WantCode(0)
		p.Setenv("TFMEND_REFRESH_COMMAND", "./write-vars "+valueAfterRenewal)
		return p.applying(beforeUpdatingA, "-auto-approve")
	}
	inParallel(t, map[string]func(*testing.T){
		"only-the-token": func(t *testing.T) {
			harness.Oracle(func() harness.Trial { return setUp(t, "new") })
		},
		"also-a-value": func(t *testing.T) { wantLanded(t, stops(setUp(t, "unapproved"), "value")) },
	}, func(t *testing.T, test func(*testing.T)) { test(t) })
}

// The source moves on between the attempts, so a new plan has an update that nobody saw.
func TestOnlyPrintedChangesAreResumed(t *testing.T) {
	t.Parallel()
	p := newPlay(t, usual, stack.Kubernetes)
	p.Write("tag.txt", "v1")
	p.Write("main.tf", valueVariable+tagSource+configMap("a", "var.value", "")+
		configMap("unprinted", "data.local_file.tag.content", "")+`
resource "terraform_data" "owed" {
  depends_on = [kubernetes_config_map.a]
  provisioner "local-exec" { command = "echo >>owed.runs" }
  lifecycle { create_before_destroy = true }
}`)
	p.deploy()
	at := beforeUpdatingA.meanwhile(func() { p.Write("tag.txt", "v2") })
	run := p.applying(at, "-auto-approve", toNew, "-replace=terraform_data.owed").Mended()

	run.WantCode(0).WantApplies(2)
	wantLanded(t, run, "PATCH configmaps/a")
	wantEqual(t, "runs of the step to be replaced", p.runs("owed"), 2)
	wantEqual(t, "the next plan", p.Pending(toNew), changes{"kubernetes_config_map.unprinted": "update"})
}

// A ConfigMap's name comes from the source, and a new name replaces it.
func TestUpdateThatBecameAReplacementStopsTheResume(t *testing.T) {
	t.Parallel()
	p := newPlay(t, usual, stack.Kubernetes)
	p.Write("tag.txt", "v1")
	p.Write("main.tf", valueVariable+tagSource+configMap("a", "var.value", "")+strings.Replace(
		configMap("b", "var.value", dependsOn("kubernetes_config_map.a")), `= "b"`, "= data.local_file.tag.content", 1))
	p.deploy()
	at := beforeUpdatingA.meanwhile(func() { p.Write("tag.txt", "v2") })
	run := stops(p.applying(at, "-auto-approve", toNew), "kubernetes_config_map.b")
	wantLanded(t, run)
	p.Write("tag.txt", "v1")
	p.follow(run.Result, "To go on")
	wantLanded(t, run, "PATCH configmaps/a", "PATCH configmaps/v1")
}

const tagSource = "\ndata \"local_file\" \"tag\" { filename = \"tag.txt\" }\n"

// A second plan knows other values for these outputs than the ones that were applied.
func TestOutputsComeFromWhatWasApplied(t *testing.T) {
	t.Parallel()
	run := recovers(func() harness.Trial {
		p := newPlay(t, usual, stack.Kubernetes)
		p.Write("tag.txt", "v1")
		p.Write("main.tf", tagSource+configMap("tag", "data.local_file.tag.content", "")+
			configMap("time", "plantimestamp()", "")+
			configMap("last", `"same"`, dependsOn("kubernetes_config_map.tag", "kubernetes_config_map.time"))+`
output "tag" { value = kubernetes_config_map.tag.data.value }
output "time" { value = kubernetes_config_map.time.data.value }`)
		return p.applying(justBefore(http.MethodPost, "configmaps/last").meanwhile(func() {
			p.Write("tag.txt", "v2")
			time.Sleep(time.Second) // plantimestamp() counts whole seconds
		}), "-auto-approve")
	})
	p := playOf(t, run)
	wantEqual(t, "the time in the output", string(p.State().Outputs["time"].Value), strconv.Quote(p.k.Value("time")))
}

// tfmend may keep the first value or stop, but must not deploy the second.
func TestSourceThatMovedOnMeanwhileIsNotDeployed(t *testing.T) {
	t.Parallel()
	p := deployedA(t, "")
	p.Write("tag.txt", "v1")
	p.Write("b.tf", tagSource+configMap("b", "data.local_file.tag.content", dependsOn("kubernetes_config_map.a")))
	run := p.applying(beforeUpdatingA.meanwhile(func() { p.Write("tag.txt", "v2") }), "-auto-approve", toNew).Mended()
	if run.Code == 0 {
		wantEqual(t, "the deployed tag", p.k.Value("b"), "v1")
		return
	}
	run.WantCode(1).WantMessage("data.local_file.tag")
	wantLanded(t, run)
}

func TestInteractiveRunIsAskedAboutTheRemainder(t *testing.T) {
	const question = "Only 'yes' will be accepted"
	setUp := func(t *testing.T, answer string) harness.Trial {
		p := newPlay(t, usual, stack.Kubernetes)
		p.Write("main.tf", valueVariable+countedStep("stamp", everyTime)+configMap("a", "terraform_data.stamp.id", ""))
		p.deploy()
		trial := p.applying(beforeUpdatingA)
		trial.Launch = func(program string) harness.Result {
			apply := p.StartOnTerminal(p.Command(program, "apply", toNew), 120)
			apply.Await("Enter a value")
			apply.Type("yes\n")
			if program == harness.Tfmend(t) {
				apply.AwaitNth(2, "Enter a value")
				wantEqual(t, "updates before the second answer", p.k.Landed()["PATCH configmaps/a"], 0)
				apply.Type(answer + "\n")
			}
			return apply.Wait()
		}
		return trial
	}
	inParallel(t, map[string]func(*testing.T){
		"yes": func(t *testing.T) {
			run := setUp(t, "yes").Mended().WantSame(setUp(t, "yes").Unbroken())
			// What is shown lies between the first attempt's error and the second question.
			_, shown, _ := strings.Cut(harness.Uncoloured(run.Stdout), "approved changes are done")
			shown, _, asked := strings.Cut(shown, question)
			if !asked || !strings.Contains(shown, "kubernetes_config_map.a") || strings.Contains(shown, "must be replaced") {
				t.Errorf("want a question about the ConfigMap alone\n%s", run)
			}
		},
		"anything-else": func(t *testing.T) {
			run := setUp(t, "y").Mended()
			run.WantCode(1).WantApplies(1)
			wantLanded(t, run)
		},
	}, func(t *testing.T, test func(*testing.T)) { test(t) })
}
