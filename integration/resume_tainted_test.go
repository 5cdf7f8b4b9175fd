//go:build unix

package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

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
func afterCreating(objects ...string) cut {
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
func (p play) bindClaimAt(n int) {
	p.k.Before(stack.Nth(n, stack.On(http.MethodGet, "persistentvolumeclaims/a")), func() {
		p.patch("persistentvolumeclaims/a", `{"spec": {"volumeName": "disk"}}`)
		p.patch("persistentvolumeclaims/a/status", `{"status": {"phase": "Bound"}}`)
	})
}

func TestLandedCreatesAreKept(t *testing.T) {
	inParallel(t, bothApprovals, func(t *testing.T, approve approval) {
		recovers(func() harness.Trial {
			p := newPlay(t, usual, stack.Kubernetes)
			p.Write("main.tf", valueVariable+configMap("a", `"same"`, "")+plainSecret+readersBinding+unboundClaim+
				configMap("waiting", "kubernetes_config_map.a.metadata[0].uid", ""))
			at := afterCreating("configmaps/a", "secrets/a", "rolebindings/readers", "persistentvolumeclaims/a")
			return p.applying(at, approve(p.scenario)...)
		}).WantMessage("keeping it", "kubernetes_config_map.a", "kubernetes_secret_v1.a",
			"kubernetes_role_binding_v1.readers", "kubernetes_persistent_volume_claim_v1.a")
	})
}

func TestClaimIsKeptOnceItIsBound(t *testing.T) {
	t.Parallel()
	run := recovers(func() harness.Trial {
		p := newPlay(t, usual, stack.Kubernetes)
		p.Write("main.tf", awaitedClaim+
			configMap("user", "kubernetes_persistent_volume_claim_v1.a.spec[0].volume_name", ""))
		// The first read is refused, and the provider reads twice for each refresh.
		p.bindClaimAt(4)
		return p.applying(afterCreating("persistentvolumeclaims/a"), "-auto-approve")
	})
	run.WantMessage("keeping it")
	wantEqual(t, "the volume that the claim's user saw", playOf(t, run).k.Value("user"), "disk")
}

func TestTaintedPodIsReplaced(t *testing.T) {
	inParallel(t, bothApprovals, func(t *testing.T, approve approval) {
		run := recovers(func() harness.Trial {
			p := newPlay(t, usual, stack.Kubernetes)
			p.k.StartPods()
			p.Write("main.tf", plainPod+configMap("user", "kubernetes_pod_v1.a.metadata[0].uid", ""))
			return p.applying(afterCreating("pods/a"), approve(p.scenario)...)
		}, "landed POST pods/a", "landed DELETE pods/a")
		run.WantMessage("kubernetes_pod_v1.a", "replacing it")
		wantLanded(t, run, "POST pods/a", "DELETE pods/a", "POST pods/a", "POST configmaps/user")
	})
}

func TestTaintedCreateThatMayHoldDataIsLeft(t *testing.T) {
	type create struct{ config, object, address string }
	inParallel(t, map[string]create{
		"job":                {unawaitedJob, "jobs/a", "kubernetes_job_v1.a"},
		"pod that runs once": {kubernetesObject("kubernetes_pod_v1", runOnceSpec), "pods/a", "kubernetes_pod_v1.a"},
		"prevent_destroy": {kubernetesObject("kubernetes_pod_v1", podSpec+"\nlifecycle { prevent_destroy = true }"),
			"pods/a", "kubernetes_pod_v1.a"},
		"provisioner": {configMap("a", `"same"`, `provisioner "local-exec" { command = "true" }`),
			"configmaps/a", "kubernetes_config_map.a"},
	}, func(t *testing.T, c create) {
		p := newPlay(t, usual, stack.Kubernetes)
		p.Write("main.tf", c.config)
		run := stops(p.applying(afterCreating(c.object), "-auto-approve"), "may hold data", c.address)
		wantLanded(t, run, "POST "+c.object)

		p.follow(run.Result, "To keep it")
		wantEqual(t, "the next plan", p.Pending(), nil)
	})
}

func TestTeamCanKeepATaintedType(t *testing.T) {
	t.Parallel()
	recovers(func() harness.Trial {
		p := newPlay(t, usual, stack.Kubernetes)
		p.Write(".tfmend.hcl", `keep_tainted = ["kubernetes_job_v1"]`)
		p.Write("main.tf", unawaitedJob)
		p.savePlan()
		return p.applying(afterCreating("jobs/a"), "saved")
	}).WantMessage("kubernetes_job_v1.a", "keeping it")
}

// Someone makes the new object immutable, with other data, so no update can finish it.
func TestCreateThatCannotBeKeptIsTaintedAgain(t *testing.T) {
	inParallel(t, bothApprovals, func(t *testing.T, approve approval) {
		p := newPlay(t, usual, stack.Kubernetes)
		p.Write("main.tf", configMap("a", `"declared"`, ""))
		at := afterCreating("configmaps/a").meanwhile(func() {
			p.patch("configmaps/a", `{"immutable": true, "data": {"value": "by hand"}}`)
		})
		run := p.applying(at, approve(p.scenario)...).Mended()

		run.WantCode(1).WantMessage("kubernetes_config_map.a")
		wantLanded(t, run, "POST configmaps/a")
		wantEqual(t, "the object is tainted", p.State().Instances["kubernetes_config_map.a"].Tainted(), true)
	})
}
