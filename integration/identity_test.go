//go:build unix

package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

const identityError = "Unexpected Identity Change"

// patiently gives the pods of a configuration time to start on a busy machine.
func patiently(config string) string { return strings.ReplaceAll(config, `"1s"`, `"2m"`) }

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
	inVariants(t, withIdentities, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.Write("bystander.tf", bystander)
		checkNullIdentities(s, k, "main.tf", harness.StuckPod, "kubernetes_pod.stuck")
	})
}

func TestNullIdentityInRemoteWorkspaceAndModules(t *testing.T) {
	inVariants(t, bothFormats, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.RemoteState()
		s.Write("bystander.tf", bystander)
		s.Write("main.tf", `
module "pods" {
  source    = "./pods"
  for_each  = toset(["eu.west"])
  namespace = local.namespace
}
`)
		s.Write("pods/variables.tf", "variable \"namespace\" {}\nlocals { namespace = var.namespace }\n")
		pod := func(name, repetition string) string {
			return strings.NewReplacer(`"stuck" {`, fmt.Sprintf("%q {\n  %s", name, repetition), `"stuck"`, `"`+name+`"`).
				Replace(harness.StuckPod)
		}
		s.Init()
		s.Terraform("workspace", "new", "staging").WantCode(0)
		// Only the variable may say which workspace is meant.
		s.Remove(".terraform/environment")
		s.Setenv("TF_WORKSPACE", "staging")
		s.Setenv("TF_CLI_ARGS", "-input=false")

		checkNullIdentities(s, k, "pods/main.tf", pod("counted", "count = 1")+pod("keyed", `for_each = toset(["a.b c"])`),
			`module.pods["eu.west"].kubernetes_pod.counted[0]`,
			`module.pods["eu.west"].kubernetes_pod.keyed["a.b c"]`)

		s.Unsetenv("TF_WORKSPACE")
		wantEqual(t, "the default workspace", s.State().Addresses(), nil)
	})
}

// checkNullIdentities lets pods time out before each of plan, destroy and
// apply, and expects each command to work at the first attempt.
func checkNullIdentities(s scenario, k *harness.Cluster, file, config string, pods ...string) {
	t := s.t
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
	if s.showsPlainFailure() {
		s.Terraform("plan").WantCode(1).WantOutput(identityError)
		s.Terraform("destroy", "-auto-approve").WantCode(1).WantOutput(identityError)
		stuck = s.State()
	}
	plan := s.mend("plan", "-detailed-exitcode").WantCode(2).WantMessage(pods...)
	// On a remote state, a first plan starts beside the pull and is dropped unseen.
	wantEqual(t, "plans", plan.Calls.Count("plan"), 1+min(plan.Calls.Count("state pull"), 1))
	wantEqual(t, "a plan failed", strings.Contains(plan.Stdout+plan.Stderr, identityError), false)
	mended := s.State()
	wantOnlyIdentitiesRemoved(t, stuck, mended)
	wantBackupOf(s, stuck)

	s.mend("plan").WantCode(0).WantSilence()
	wantEqual(t, "a clean state after a plan", s.State().Raw, mended.Raw)

	getStuck()
	s.mend("destroy", "-auto-approve").WantCode(0).WantMessage(pods...).WantApplies(1)
	wantEqual(t, "state after destroy", s.State().Addresses(), nil)
	wantEqual(t, "pods after destroy", k.Names("pods"), nil)

	getStuck()
	s.Write(file, patiently(config))
	k.StartPods()
	s.mend("apply", "-auto-approve").WantCode(0).WantMessage(pods...).WantApplies(1)
	wantEqual(t, "pods after apply", len(k.Names("pods")), len(pods))
	wantEqual(t, "the next plan", s.Pending(), nil)
}

// nullPodIdentity is the key that mending removes, in compact JSON.
var nullPodIdentity = regexp.MustCompile(`"identity":\{"api_version":null,"kind":null,"name":null,"namespace":null\},`)

// wantOnlyIdentitiesRemoved compares text, so that it sees every digit.
func wantOnlyIdentitiesRemoved(t *testing.T, before, after harness.State) {
	t.Helper()
	if after.Serial <= before.Serial {
		t.Errorf("the serial went from %d to %d", before.Serial, after.Serial)
	}
	want := nullPodIdentity.ReplaceAllString(canonicalState(t, before), "")
	wantEqual(t, "the mended state", canonicalState(t, after), want)
}

// canonicalState is a state as compact JSON, without its serial.
func canonicalState(t *testing.T, state harness.State) string {
	t.Helper()
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(state.Raw), &fields); err != nil {
		t.Fatal(err)
	}
	delete(fields, "serial")
	text, err := json.Marshal(fields)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func wantBackupOf(s scenario, state harness.State) {
	s.t.Helper()
	backups := s.Backups()
	i := slices.IndexFunc(backups, func(path string) bool {
		text := s.Read(path)
		return strings.Contains(text, `"resources"`) && canonicalState(s.t, s.ParseState(text)) == canonicalState(s.t, state)
	})
	if i < 0 {
		s.t.Fatalf("none of %q is a backup of the state", backups)
	}
	info, err := os.Stat(backups[i])
	if err != nil {
		s.t.Fatal(err)
	}
	wantEqual(s.t, "the backup's mode", info.Mode().Perm(), 0o600)
}

func TestNullIdentityInsideSavedPlan(t *testing.T) {
	inVariants(t, withIdentities, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", `variable "label" { default = "first" }`+
			strings.Replace(harness.StuckPod, "metadata {", "metadata {\n    labels = { step = var.label }", 1))
		s.Terraform("apply", "-auto-approve").WantCode(1)
		s.Terraform("untaint", "kubernetes_pod.stuck").WantCode(0)
		uid := k.Get("pods", "stuck").Metadata.UID

		if s.showsPlainFailure() {
			s.savePlan("-refresh=false", "-var=label=second")
			s.Terraform("apply", "saved").WantCode(1).WantOutput(identityError)
		}

		s.savePlan("-refresh=false", "-var=label=third")
		s.mend("apply", "saved").WantCode(0).WantMessage("kubernetes_pod.stuck")

		pod := k.Get("pods", "stuck").Metadata
		wantEqual(t, "the label", pod.Labels["step"], "third")
		wantEqual(t, "the pod's UID", pod.UID, uid)
		wantEqual(t, "the next plan", s.Pending("-var=label=third"), nil)
	})
}

func TestChangedIdentityIsLeftAlone(t *testing.T) {
	inVariants(t, bothFormats, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", patiently(harness.StuckPod))
		k.StartPods()
		s.deploy()
		other := strings.Replace(s.State().Raw, `"kind": "Pod"`, `"kind": "Other"`, 1)
		s.Write("terraform.tfstate", other)

		plan := s.mend("plan").WantCode(1).WantOutput(identityError).WantMessage("kubernetes_pod.stuck", "cluster")

		wantEqual(t, "plans", plan.Calls.Count("plan"), 1)
		wantEqual(t, "the state", s.State().Raw, other)
	})
}
