//go:build unix && faults

package integration

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A tally counts how the runs of a sweep ended, and logs that when the test does.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func newTally(t *testing.T) *tally {
	c := &tally{counts: map[string]int{}}
	t.Cleanup(func() {
		for _, outcome := range slices.Sorted(maps.Keys(c.counts)) {
			t.Logf("%4d  %s", c.counts[outcome], outcome)
		}
	})
	return c
}

func (c *tally) add(outcome string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[outcome]++
}

// everyAction is a project with a saved plan that holds one change of each kind.
type everyAction struct {
	scenario
	k     *harness.Cluster
	renew string
	uids  map[string]string // of the ConfigMaps before the apply
}

func newEveryAction(t *testing.T, remote bool) everyAction {
	e := everyAction{scenario: newScenario(t), uids: map[string]string{}}
	if remote {
		e.k = e.RemoteState()
	} else {
		e.k = e.Cluster()
	}
	e.Connect(e.k, stack.Kubernetes, stack.Helm)
	kept := harness.HelmRelease + configMap("updated", "var.value", "") + configMap("replaced", `"same"`, "") +
		strings.Replace(configMap("swapped", `"same"`, "lifecycle { create_before_destroy = true }"), `= "swapped"`, `= "swapped-${var.value}"`, 1)
	e.Write("main.tf", kept+configMap("deleted", `"same"`, "")+configMap("moved", `"same"`, ""))
	if remote {
		e.Init()
	}
	e.deploy()
	e.k.Create("configmaps", stack.Object{Metadata: stack.Metadata{Name: "imported"}, Data: map[string]string{"value": "same"}})
	for _, name := range e.k.Names("configmaps") {
		e.uids[name] = e.k.Get("configmaps", name).Metadata.UID
	}

	e.Write("main.tf", kept+configMap("created", `"same"`, "")+configMap("imported", `"same"`, "")+
		strings.Replace(configMap("moved", `"same"`, ""), `"moved"`, `"arrived"`, 1)+fmt.Sprintf(`
moved {
  from = kubernetes_config_map.moved
  to   = kubernetes_config_map.arrived
}
import {
  to = kubernetes_config_map.imported
  id = "%s/imported"
}
`, e.k.Namespace))
	e.savePlan("-var=value=new", "-replace=kubernetes_config_map.replaced")
	if remote {
		e.renew = e.k.RenewManually()
		e.Setenv("TFMEND_REFRESH_COMMAND", e.renew)
	}
	return e
}

// apply takes one resource at a time, so that each request has its turn.
func (e everyAction) apply() harness.Result { return e.Tfmend("apply", "-parallelism=1", "saved") }

func (e everyAction) describe(r stack.Request) string {
	return r.Method + " " + strings.Replace(r.Path, e.k.Namespace, "-", 1)
}

func (e everyAction) wantApprovedResult() {
	e.t.Helper()
	wantEqual(e.t, "ConfigMaps", e.k.Names("configmaps"), []string{"app", "created", "imported", "moved", "replaced", "swapped-new", "updated"})
	wantEqual(e.t, "the release", e.k.HelmValue(), "new")
	wantEqual(e.t, "the updated value", e.k.Value("updated"), "new")
	for name, same := range map[string]bool{"imported": true, "moved": true, "updated": true, "replaced": false} {
		wantEqual(e.t, name+" is the same object", e.k.Get("configmaps", name).Metadata.UID == e.uids[name], same)
	}
	wantEqual(e.t, "the next plan", e.Pending("-var=value=new"), nil)
}

// finishByHand does what the messages say and applies with plain Terraform,
// which reaches the approved result only if its plan shows all that remains.
func (e everyAction) finishByHand(failed harness.Result) (reason string) {
	e.t.Helper()
	e.runAsPrinted(e.renew).WantCode(0)
	args := []string{"-var=value=new"}
	if strings.Contains(failed.Messages(), "-replace=kubernetes_config_map.replaced") {
		args = append(args, "-replace=kubernetes_config_map.replaced")
	}
	switch said := failed.Messages(); {
	case strings.Contains(said, "helm rollback"):
		reason = "the token died inside the helm upgrade, and left the release pending"
		e.Setenv("KUBECONFIG", e.k.Kubeconfig())
		e.runAsPrinted(quotedCommand(failed, "helm rollback")).WantCode(0)
		e.Unsetenv("KUBECONFIG")
	case strings.Contains(said, "left tainted and may hold data"):
		reason = "a ConfigMap was created but not read back, so it is tainted, and may hold data"
		for address, instance := range e.State().Instances {
			if instance.Tainted() {
				e.Terraform("untaint", address).WantCode(0)
			}
		}
	case strings.Contains(said, "force-unlock"):
		reason = "the token died as the state was loaded, and nothing proves that the lock left behind is this run's"
		e.runAsPrinted(strings.Join(listedCommands(failed), "\n")).WantCode(0)
	default:
		e.t.Fatalf("stopped for a reason that the promises do not call for\n%s", failed)
	}
	e.deploy(args...)
	return reason
}

func TestExpiryAtEveryRequest(t *testing.T) {
	for name, remote := range map[string]bool{"local": false, "remote": true} {
		t.Run(name, func(t *testing.T) {
			healthy := newEveryAction(t, remote)
			before := len(healthy.k.Requests(stack.Any))
			healthy.apply().WantCode(0).WantSilence()
			requests := healthy.k.Requests(stack.Any)[before:]
			healthy.wantApprovedResult()

			// Terraform's order varies, so a request is known by what it asks, and how often.
			outcomes, seen := newTally(t), map[string]int{}
			for i, request := range requests {
				asked := healthy.describe(request)
				seen[asked]++
				n := seen[asked]
				t.Run(fmt.Sprint(i+1), func(t *testing.T) {
					t.Parallel()
					e := newEveryAction(t, remote)
					e.k.ExpireAt(stack.Nth(n, func(r stack.Request) bool { return e.describe(r) == asked }))
					result := e.apply()
					expired := e.k.Requests(stack.Expired)
					if len(expired) == 0 || result.Calls.Applies() > 2 {
						t.Fatalf("want an expiry, and one retry at most\n%s", result)
					}
					t.Logf("%s (%d): exit %d", asked, n, result.Code)
					if result.Code == 0 {
						outcomes.add("exit 0")
					} else {
						outcomes.add("exit 1: " + e.finishByHand(result.WantCode(1)))
					}
					e.wantApprovedResult()
					if result.Code == 0 {
						creates := e.k.Requests(func(r stack.Request) bool { return !r.Expired && stack.Call(http.MethodPost, "/configmaps")(r) })
						wantEqual(t, "ConfigMaps created, first six and then three", len(creates), 9)
					}
				})
			}
		})
	}
}
