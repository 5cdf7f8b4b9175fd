//go:build unix

package repair

import (
	"os"
	"slices"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// bystander has values that a careless JSON round trip would change.
const bystander = `
resource "terraform_data" "bystander" {
  input = {
    big      = 123456789012345678901234567890
    fine     = 0.1234567890123456789012345
    text     = "<é & \u2028>"
    identity = { name = null }
  }
}
`

func TestNullIdentityInLocalState(t *testing.T) {
	fixture.InVariants(t, fixture.WithIdentities, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.Write("bystander.tf", bystander)
		checkNullIdentities(s, k, "main.tf", harness.StuckPod, "kubernetes_pod.stuck")
	})
}

// checkNullIdentities lets pods time out before each of plan, destroy and
// apply, and expects each command to work at the first attempt.
func checkNullIdentities(s fixture.Scenario, k *harness.Cluster, file, config string, pods ...string) {
	t := s.T
	s.Write(file, config)
	getStuck := func() harness.State {
		t.Helper()
		timedOut := s.Terraform("apply", "-auto-approve").WantCode(1)
		state := s.State()
		for _, pod := range pods {
			if instance := state.Instances[pod]; !instance.Tainted() || !instance.NullIdentity() {
				t.Fatalf("%s is not tainted with a null identity\n%s", pod, timedOut)
			}
		}
		return state
	}

	stuck := getStuck()
	if s.ShowsPlainFailure() {
		s.Terraform("plan").WantCode(1).WantOutput(fixture.IdentityError)
		s.Terraform("destroy", "-auto-approve").WantCode(1).WantOutput(fixture.IdentityError)
		stuck = s.State()
	}
	plan := s.Mend("plan", "-detailed-exitcode").WantCode(2).WantMessage(pods...)
	// On a remote state, a first plan starts beside the pull and is dropped unseen.
	fixture.WantEqual(t, "plans", plan.Calls.Count("plan"), 1+min(plan.Calls.Count("state pull"), 1))
	fixture.WantEqual(t, "a plan failed", strings.Contains(plan.Stdout+plan.Stderr, fixture.IdentityError), false)
	mended := s.State()
	fixture.WantOnlyIdentitiesRemoved(t, stuck, mended)
	wantBackupOf(s, stuck)

	s.Mend("plan").WantCode(0).WantSilence()
	fixture.WantEqual(t, "a clean state after a plan", s.State().Raw, mended.Raw)

	getStuck()
	s.Mend("destroy", "-auto-approve").WantCode(0).WantMessage(pods...).WantApplies(1)
	fixture.WantEqual(t, "state after destroy", s.State().Addresses(), nil)
	fixture.WantEqual(t, "pods after destroy", k.Names("pods"), nil)

	getStuck()
	s.Write(file, fixture.Patiently(config))
	k.StartPods()
	s.Mend("apply", "-auto-approve").WantCode(0).WantMessage(pods...).WantApplies(1)
	fixture.WantEqual(t, "pods after apply", len(k.Names("pods")), len(pods))
	fixture.WantEqual(t, "the next plan", s.Pending(), nil)
}

func wantBackupOf(s fixture.Scenario, state harness.State) {
	s.T.Helper()
	backups := s.Backups()
	i := slices.IndexFunc(backups, func(path string) bool {
		text := s.Read(path)
		return strings.Contains(text, `"resources"`) && fixture.CanonicalState(s.T, s.ParseState(text)) == fixture.CanonicalState(s.T, state)
	})
	if i < 0 {
		s.T.Fatalf("none of %q is a backup of the state", backups)
	}
	info, err := os.Stat(backups[i])
	if err != nil {
		s.T.Fatal(err)
	}
	fixture.WantEqual(s.T, "the backup's mode", info.Mode().Perm(), 0o600)
}

func TestNullIdentityInsideSavedPlan(t *testing.T) {
	fixture.InVariants(t, fixture.WithIdentities, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", `variable "label" { default = "first" }`+
			strings.Replace(harness.StuckPod, "metadata {", "metadata {\n    labels = { step = var.label }", 1))
		s.Terraform("apply", "-auto-approve").WantCode(1)
		s.Terraform("untaint", "kubernetes_pod.stuck").WantCode(0)
		uid := k.Get("pods", "stuck").Metadata.UID

		if s.ShowsPlainFailure() {
			s.SavePlan("-refresh=false", "-var=label=second")
			s.Terraform("apply", "saved").WantCode(1).WantOutput(fixture.IdentityError)
		}

		s.SavePlan("-refresh=false", "-var=label=third")
		s.Mend("apply", "saved").WantCode(0).WantMessage("kubernetes_pod.stuck")

		pod := k.Get("pods", "stuck").Metadata
		fixture.WantEqual(t, "the label", pod.Labels["step"], "third")
		fixture.WantEqual(t, "the pod's UID", pod.UID, uid)
		fixture.WantEqual(t, "the next plan", s.Pending("-var=label=third"), nil)
	})
}

func TestChangedIdentityIsLeftAlone(t *testing.T) {
	fixture.InVariants(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", fixture.Patiently(harness.StuckPod))
		k.StartPods()
		s.Deploy()
		other := strings.Replace(s.State().Raw, `"kind": "Pod"`, `"kind": "Other"`, 1)
		s.Write("terraform.tfstate", other)

		plan := s.Mend("plan").WantCode(1).WantOutput(fixture.IdentityError).WantMessage("kubernetes_pod.stuck", "cluster")

		fixture.WantEqual(t, "plans", plan.Calls.Count("plan"), 1)
		fixture.WantEqual(t, "the state", s.State().Raw, other)
	})
}

func TestWriteOnlySecretIsLeftAlone(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	k := p.Cluster()
	p.Connect(k, stack.Kubernetes)
	p.Write("main.tf", `
variable "value" { default = "old" }

resource "kubernetes_secret_v1" "db" {
  metadata {
    name      = "db"
    namespace = local.namespace
  }
  data_wo          = { password = "secret" }
  data_wo_revision = 1
}
`+fixture.ConfigMap("app", "var.value", ""))
	for range 2 { // the first refresh changes the state too
		p.Terraform("apply", "-auto-approve").WantCode(0)
	}
	fixture.WantEqual(t, "the identity is null", p.State().Instances["kubernetes_secret_v1.db"].NullIdentity(), true)

	p.Tfmend("plan", "-out=saved", "-var=value=new").WantCode(0).WantSilence()
	p.Tfmend("apply", "-auto-approve").WantCode(0).WantSilence()
	p.Tfmend("apply", "saved").WantCode(0).WantSilence()
	fixture.WantEqual(t, "the value in the cluster", k.Value("app"), "new")
}
