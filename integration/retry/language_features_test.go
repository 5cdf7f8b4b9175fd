//go:build unix

package retry

import (
	"net/http"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// aroundTheGate has most of the language on both sides of one ConfigMap. When
// the update of "gate" fails, what it depends on is finished, what depends on
// it is waiting, and one replacement of each kind is half done.
const aroundTheGate = fixture.ValueVariable + `
# Before the gate.

resource "terraform_data" "stamp" {
  input            = timestamp()
  triggers_replace = "${timestamp()} ${var.value}"
  provisioner "local-exec" { command = "echo >>stamp.runs" }
  lifecycle {
    postcondition {
      condition     = self.output != ""
      error_message = "The finished replacement has no time."
    }
  }
}

resource "terraform_data" "planned" {
  input = { time = plantimestamp(), secret = sensitive(var.value) }
  lifecycle {
    postcondition {
      condition     = self.output.time != ""
      error_message = "The finished update has no time."
    }
  }
}

resource "terraform_data" "added" {
  count = var.value == "new" ? 1 : 0
  lifecycle {
    postcondition {
      condition     = self.id != ""
      error_message = "The finished create has no id."
    }
  }
}

resource "terraform_data" "leader" {
  for_each = toset(["a", "b"])
  input    = each.key == "a" ? var.value : "same"
}

data "local_file" "early" {
  filename   = "early.txt"
  depends_on = [terraform_data.stamp]
  lifecycle {
    postcondition {
      condition     = self.content == "early"
      error_message = "The finished read is wrong."
    }
  }
}

module "counted" {
  source = "./step"
  count  = 2
  name   = "counted${count.index}"
  input  = var.value
}

resource "terraform_data" "made_first" {
  triggers_replace = var.value
  provisioner "local-exec" { command = "echo >>made_first.runs" }
  lifecycle { create_before_destroy = true }
}

resource "kubernetes_config_map" "gate" {
  metadata {
    name      = "gate"
    namespace = local.namespace
  }
  data = {
    value  = var.value
    early  = data.local_file.early.content
    first  = terraform_data.made_first.id
    secret = sensitive(var.value)
  }
  depends_on = [
    terraform_data.planned, terraform_data.added, terraform_data.leader, module.counted, LEAVING
  ]
}

# After the gate.

data "local_file" "tag" {
  filename = "tag.txt"
  lifecycle {
    postcondition {
      condition     = self.content != ""
      error_message = "The read that the plan made is empty."
    }
  }
}

data "kubernetes_config_map" "gate" {
  metadata {
    name      = "gate"
    namespace = local.namespace
  }
  depends_on = [kubernetes_config_map.gate]
  lifecycle {
    postcondition {
      condition     = self.data.value == var.value
      error_message = "The gate was read too soon."
    }
  }
}

resource "kubernetes_config_map" "late" {
  provider = kubernetes.by_variable
  metadata {
    name      = "late"
    namespace = local.namespace
  }
  data = {
    value = data.kubernetes_config_map.gate.data.value
    tag   = data.local_file.tag.content
    stamp = "${terraform_data.stamp.id} ${terraform_data.stamp.output}"
  }
  lifecycle {
    precondition {
      condition     = kubernetes_config_map.gate.data.first != ""
      error_message = "The gate is not ready."
    }
  }
}

resource "terraform_data" "planned_late" {
  input      = "${plantimestamp()} ${var.value}"
  depends_on = [kubernetes_config_map.late]
}

resource "terraform_data" "follower" {
  for_each   = terraform_data.leader
  depends_on = [kubernetes_config_map.gate]
  provisioner "local-exec" { command = "echo >>follower-${each.key}.runs" }
  provisioner "local-exec" {
    when    = destroy
    command = "echo >>unfollow-${each.key}.runs"
  }
  lifecycle { replace_triggered_by = [terraform_data.leader[each.key]] }
}

module "keyed" {
  source   = "./step"
  for_each = toset(["plain", "with \"quotes\".and[dots]"])
  name     = "keyed${length(each.key)}"
  input    = kubernetes_config_map.gate.data.first
}

check "arrived" {
  data "local_file" "scoped" { filename = "early.txt" }
  assert {
    condition     = kubernetes_config_map.late.data.value == var.value && data.local_file.scoped.content != ""
    error_message = "The value has not arrived."
  }
}

output "read" { value = data.kubernetes_config_map.gate.data.value }
output "stamp" {
  value = terraform_data.stamp.id
  precondition {
    condition     = terraform_data.stamp.output != ""
    error_message = "The output has no time."
  }
}
output "steps" { value = [for step in concat(module.counted, values(module.keyed)) : step.id] }
`

const stepModule = `
variable "name" {}
variable "input" {}
resource "terraform_data" "step" {
  triggers_replace = var.input
  provisioner "local-exec" { command = "echo >>${var.name}.runs" }
}
output "id" { value = terraform_data.step.id }
`

// The second version of the configuration loses these. The first is destroyed
// before the gate and the second after it.
const leavingTheGate = `
resource "terraform_data" "goes_early" {}
resource "terraform_data" "goes_late" {
  lifecycle { create_before_destroy = true }
}
resource "terraform_data" "forgotten" {}
resource "terraform_data" "old_name" { input = "old" }
`

const arrivingAtTheGate = `
resource "terraform_data" "new_name" { input = kubernetes_config_map.gate.data.value }
moved {
  from = terraform_data.old_name
  to   = terraform_data.new_name
}
`

const forgetBlock = `
removed {
  from = terraform_data.forgotten
  lifecycle { destroy = false }
}
`

// A gateCut is one way to run aroundTheGate.
type gateCut struct {
	fixture.Variant
	saved bool
	at    fixture.Cut
}

var (
	beforeTheGate = fixture.JustBefore(http.MethodPatch, "configmaps/gate")
	afterTheGate  = fixture.JustAfter(http.MethodPatch, "configmaps/gate")
)

// atTheDeferredRead lets the provider read its update back, which takes two requests.
func atTheDeferredRead(k *harness.Cluster) {
	k.After(stack.Nth(1, stack.On(http.MethodPatch, "configmaps/gate")), func() {
		k.ExpireAt(stack.Nth(3, stack.On(http.MethodGet, "configmaps/gate")))
	})
}

// config has the plan's time only under a saved plan. Without one, that stops the retry.
func (c gateCut) config() string {
	if c.saved {
		return aroundTheGate
	}
	return strings.ReplaceAll(aroundTheGate, "plantimestamp()", `"constant"`)
}

// deployed has the first version of the configuration applied.
func (c gateCut) deployed(t *testing.T) fixture.Play {
	p := fixture.NewPlay(t, c.Variant, stack.Kubernetes)
	p.TokenInVariable()
	p.Write("alias.tf", strings.Replace(p.ProviderBlocks(),
		"token = data.local_sensitive_file.token.content", "token = var.token\nalias = \"by_variable\"", 1))
	p.Write("step/main.tf", stepModule)
	p.Write("early.txt", "early")
	p.Write("tag.txt", "v0")
	p.Write("main.tf", leavingTheGate+
		strings.Replace(c.config(), "LEAVING", "terraform_data.goes_early, terraform_data.goes_late", 1))
	p.Terraform("get").WantCode(0)
	p.Deploy()
	return p
}

func (c gateCut) setUp(t *testing.T) harness.Trial {
	p := c.deployed(t)
	fixture.HandMade(p.K, "imported", "old")
	p.Write("tag.txt", "v1")
	p.Write("main.tf", strings.Replace(c.config(), "LEAVING", "", 1)+arrivingAtTheGate+
		p.ImportBlock("imported")+fixture.ConfigMap("imported", "kubernetes_config_map.gate.data.value", ""))
	if c.Program != stack.OldestTerraform {
		p.Write("forget.tf", forgetBlock)
	}
	if !c.saved {
		return p.Applying(c.at, "-auto-approve", fixture.ToNew)
	}
	p.Write("time.tf", `output "one_plan_time" {
  value = terraform_data.planned_late.output == "${nonsensitive(sensitive(terraform_data.planned.output.time))} new"
}`)
	p.SavePlan(fixture.ToNew)
	// The world moves on: a source changes, and a waiting object gets a new resource version.
	p.Write("tag.txt", "v2")
	p.Edit("late", "touched")
	p.Edit("late", "old")
	return p.Applying(c.at, "saved")
}

// bookkeeping names the records of Terraform's own in which a resumed apply may differ.
func (c gateCut) bookkeeping() []string {
	// If the update of the imported object had landed, it keeps the records of its import.
	except := []string{"imported.private"}
	// This version leaves out the indirect dependencies that run through a no-op.
	if c.Program == stack.OldestTerraform {
		except = append(except, ".dependencies")
	}
	return except
}

func (c gateCut) test(t *testing.T) {
	if c.Variant == fixture.Usual && c.saved {
		c.setUp(t).Stuck().WantOutput("Unauthorized")
	}
	run := harness.Oracle(func() harness.Trial { return c.setUp(t) }, c.bookkeeping()...)
	k := fixture.PlayOf(t, run).K
	run.WantApplies(2).WantMessage("approved changes are done").WantHidden(run.Trial.Getenv("TF_VAR_token"), k.Token())
	fixture.WantEqual(t, "the deployed tag", k.Get("configmaps", "late").Data["tag"], "v1")
	if c.JSON {
		run.WantStream()
	}
}

func TestEveryFeatureResumes(t *testing.T) {
	fixture.InParallel(t, fixture.QuickCases(t, []string{"saved-json", "auto-approve"}, map[string]gateCut{
		"saved":          {fixture.Usual, true, beforeTheGate},
		"saved-json":     {fixture.Variant{Program: stack.Terraform, JSON: true}, true, atTheDeferredRead},
		"saved-oldest":   {fixture.Variant{Program: stack.OldestTerraform, JSON: false}, true, afterTheGate},
		"saved-newest":   {fixture.Variant{Program: stack.NewestTerraform, JSON: true}, true, afterTheGate},
		"saved-opentofu": {fixture.Variant{Program: stack.OpenTofu, JSON: false}, true, beforeTheGate},
		"auto-approve":   {fixture.Usual, false, beforeTheGate},
	}), func(t *testing.T, c gateCut) { c.test(t) })
}
