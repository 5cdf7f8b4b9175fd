//go:build unix

package retry

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// kubernetesObject is a resource of that type whose name, and object's name, is "a".
func kubernetesObject(resourceType, body string) string {
	return fmt.Sprintf(`
resource %q "a" {
  metadata {
    name      = "a"
    namespace = local.namespace
  }
  %s
}
`, resourceType, body)
}

const claimSpec = `spec {
    access_modes = ["ReadWriteOnce"]
    resources { requests = { storage = "1Gi" } }
  }`

const podSpec = `spec {
    container {
      name  = "main"
      image = "none"
    }
  }`

var (
	awaitedClaim = kubernetesObject("kubernetes_persistent_volume_claim_v1", claimSpec)
	unboundClaim = kubernetesObject("kubernetes_persistent_volume_claim_v1", claimSpec+"\nwait_until_bound = false")
	plainSecret  = kubernetesObject("kubernetes_secret_v1", `data = { value = "secret" }`)
	plainPod     = kubernetesObject("kubernetes_pod_v1", podSpec)
	runOnceSpec  = strings.Replace(podSpec, "{", "{\nrestart_policy = \"Never\"", 1)
	unawaitedJob = kubernetesObject("kubernetes_job_v1",
		"wait_for_completion = false\nspec {\ntemplate {\nmetadata {}\n"+runOnceSpec+"\n}\n}")
)

// afterCreating holds back the answers to some creates until all have landed, and then ends the token.
func afterCreating(objects ...string) fixture.Cut {
	return func(k *harness.Cluster) {
		var landed sync.WaitGroup
		landed.Add(len(objects))
		expire := sync.OnceFunc(k.Expire)
		for _, object := range objects {
			k.After(stack.Nth(1, stack.On(http.MethodPost, object)), func() {
				landed.Done()
				landed.Wait()
				expire()
			})
		}
	}
}

// bindClaimAt stands in for the volume controller, just before the nth read of the claim.
func bindClaimAt(p fixture.Play, n int) {
	p.K.Before(stack.Nth(n, stack.On(http.MethodGet, "persistentvolumeclaims/a")), func() {
		p.Patch("persistentvolumeclaims/a", `{"spec": {"volumeName": "disk"}}`)
		p.Patch("persistentvolumeclaims/a/status", `{"status": {"phase": "Bound"}}`)
	})
}

func TestLandedCreatesAreKept(t *testing.T) {
	fixture.InParallel(t, bothApprovals, func(t *testing.T, approve fixture.Approval) {
		recovers(func() harness.Trial {
			p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
			p.Write("main.tf", fixture.ValueVariable+fixture.ConfigMap("a", `"same"`, "")+plainSecret+readersBinding+unboundClaim+
				fixture.ConfigMap("waiting", "kubernetes_config_map.a.metadata[0].uid", ""))
			at := afterCreating("configmaps/a", "secrets/a", "rolebindings/readers", "persistentvolumeclaims/a")
			return p.Applying(at, approve(p.Scenario)...)
		}).WantMessage("keeping it", "kubernetes_config_map.a", "kubernetes_secret_v1.a",
			"kubernetes_role_binding_v1.readers", "kubernetes_persistent_volume_claim_v1.a")
	})
}

func TestClaimIsKeptOnceItIsBound(t *testing.T) {
	t.Parallel()
	run := recovers(func() harness.Trial {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
		p.Write("main.tf", awaitedClaim+
			fixture.ConfigMap("user", "kubernetes_persistent_volume_claim_v1.a.spec[0].volume_name", ""))
		// The first read is refused, and the provider reads twice for each refresh.
		bindClaimAt(p, 4)
		return p.Applying(afterCreating("persistentvolumeclaims/a"), "-auto-approve")
	})
	run.WantMessage("keeping it")
	fixture.WantEqual(t, "the volume that the claim's user saw", fixture.PlayOf(t, run).K.Value("user"), "disk")
}

func TestTaintedPodIsReplaced(t *testing.T) {
	fixture.InParallel(t, bothApprovals, func(t *testing.T, approve fixture.Approval) {
		run := recovers(func() harness.Trial {
			p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
			p.K.StartPods()
			p.Write("main.tf", plainPod+fixture.ConfigMap("user", "kubernetes_pod_v1.a.metadata[0].uid", ""))
			return p.Applying(afterCreating("pods/a"), approve(p.Scenario)...)
		}, "landed POST pods/a", "landed DELETE pods/a")
		run.WantMessage("kubernetes_pod_v1.a", "replacing it")
		fixture.WantLanded(t, run, "POST pods/a", "DELETE pods/a", "POST pods/a", "POST configmaps/user")
	})
}

func TestTaintedCreateThatMayHoldDataIsLeft(t *testing.T) {
	type create struct{ config, object, address string }
	fixture.InParallel(t, map[string]create{
		"job":                {unawaitedJob, "jobs/a", "kubernetes_job_v1.a"},
		"pod that runs once": {kubernetesObject("kubernetes_pod_v1", runOnceSpec), "pods/a", "kubernetes_pod_v1.a"},
		"prevent_destroy": {kubernetesObject("kubernetes_pod_v1", podSpec+"\nlifecycle { prevent_destroy = true }"),
			"pods/a", "kubernetes_pod_v1.a"},
		"provisioner": {fixture.ConfigMap("a", `"same"`, `provisioner "local-exec" { command = "true" }`),
			"configmaps/a", "kubernetes_config_map.a"},
	}, func(t *testing.T, c create) {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
		p.Write("main.tf", c.config)
		run := fixture.Stops(p.Applying(afterCreating(c.object), "-auto-approve"), "may hold data", c.address)
		fixture.WantLanded(t, run, "POST "+c.object)

		p.Follow(run.Result, "To keep it")
		fixture.WantEqual(t, "the next plan", p.Pending(), nil)
	})
}

func TestTeamCanKeepATaintedType(t *testing.T) {
	t.Parallel()
	recovers(func() harness.Trial {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
		p.Write(".tfmend.hcl", `keep_tainted = ["kubernetes_job_v1"]`)
		p.Write("main.tf", unawaitedJob)
		p.SavePlan()
		return p.Applying(afterCreating("jobs/a"), "saved")
	}).WantMessage("kubernetes_job_v1.a", "keeping it")
}

// Someone makes the new object immutable, with other data, so no update can finish it.
func TestCreateThatCannotBeKeptIsTaintedAgain(t *testing.T) {
	fixture.InParallel(t, bothApprovals, func(t *testing.T, approve fixture.Approval) {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
		p.Write("main.tf", fixture.ConfigMap("a", `"declared"`, ""))
		at := afterCreating("configmaps/a").Meanwhile(func() {
			p.Patch("configmaps/a", `{"immutable": true, "data": {"value": "by hand"}}`)
		})
		run := p.Applying(at, approve(p.Scenario)...).Mended()

		run.WantCode(1).WantMessage("kubernetes_config_map.a")
		fixture.WantLanded(t, run, "POST configmaps/a")
		fixture.WantEqual(t, "the object is tainted", p.State().Instances["kubernetes_config_map.a"].Tainted(), true)
	})
}
