//go:build unix && faults

package sweeps

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// An expirySweep is one way to apply everyAction.
type expirySweep struct {
	remote  bool // the state is behind the same token, which a refresh command renews
	approve fixture.Approval
}

// everyAction is a project whose next apply holds one change of each kind.
type everyAction struct {
	fixture.Play
	renew string
	args  []string          // of the apply
	uids  map[string]string // of the ConfigMaps before the apply
}

const replaceFlag = "-replace=kubernetes_config_map.replaced"

func (sweep expirySweep) setUp(t *testing.T) everyAction {
	e := everyAction{Play: fixture.Play{Scenario: newScenario(t)}, uids: map[string]string{}}
	if sweep.remote {
		e.K = e.RemoteState()
		e.Init()
	} else {
		e.K = e.Cluster()
	}
	e.Connect(e.K, stack.Kubernetes, stack.Helm)
	kept := harness.HelmRelease + fixture.ConfigMap("updated", "var.value", "") + fixture.ConfigMap("replaced", `"same"`, "") +
		fixture.RenamedConfigMap("swapped", `"same"`, "lifecycle { create_before_destroy = true }")
	e.Write("main.tf", kept+fixture.ConfigMap("deleted", `"same"`, "")+fixture.ConfigMap("moved", `"same"`, ""))
	e.Deploy()
	fixture.HandMade(e.K, "imported", "same")
	for _, name := range e.K.Names("configmaps") {
		e.uids[name] = e.K.Get("configmaps", name).Metadata.UID
	}

	e.Write("main.tf", kept+fixture.ConfigMap("created", `"same"`, "")+fixture.ConfigMap("imported", `"same"`, "")+
		e.ImportBlock("imported")+strings.Replace(fixture.ConfigMap("moved", `"same"`, ""), `"moved"`, `"arrived"`, 1)+`
moved {
  from = kubernetes_config_map.moved
  to   = kubernetes_config_map.arrived
}`)
	e.args = sweep.approve(e.Scenario, fixture.ToNew, replaceFlag)
	if sweep.remote {
		e.renew = e.K.RenewManually()
		e.Setenv("TFMEND_REFRESH_COMMAND", e.renew)
	}
	return e
}

func (e everyAction) wantApprovedResult() {
	e.T.Helper()
	fixture.WantEqual(e.T, "ConfigMaps", e.K.Names("configmaps"),
		[]string{"app", "created", "imported", "moved", "replaced", "swapped-new", "updated"})
	fixture.WantEqual(e.T, "the release", e.K.HelmValue(), "new")
	fixture.WantEqual(e.T, "the updated value", e.K.Value("updated"), "new")
	for name, same := range map[string]bool{"imported": true, "moved": true, "updated": true, "replaced": false} {
		fixture.WantEqual(e.T, name+" is the same object", e.K.Get("configmaps", name).Metadata.UID == e.uids[name], same)
	}
	fixture.WantEqual(e.T, "the next plan", e.Pending(fixture.ToNew), nil)
}

const leftPending = "the token died inside the Helm upgrade, and left the release pending"

// finishByHand does what the messages say and applies with plain Terraform,
// which reaches the approved result only if its plan shows all that remains.
func (e everyAction) finishByHand(failed harness.Result) (reason string) {
	e.T.Helper()
	switch said := failed.Messages(); {
	case strings.Contains(said, "helm rollback"):
		reason = leftPending
		e.Setenv("KUBECONFIG", e.K.Kubeconfig())
		e.Follow(failed, "If nobody is working on it")
		e.Unsetenv("KUBECONFIG")
	case strings.Contains(said, "a lifecycle setting"):
		reason = "a create_before_destroy was left tainted"
	case strings.Contains(said, "no longer as it was"):
		reason = "an update of several writes had landed"
	default:
		e.T.Fatalf("stopped for a reason that the promises do not call for\n%s", failed)
	}
	keepTainted(e.Scenario, failed)
	if strings.Contains(failed.Messages(), replaceFlag) || slices.Contains(e.args, replaceFlag) && !e.isReplaced() {
		e.Deploy(fixture.ToNew, replaceFlag)
	} else {
		e.Deploy(fixture.ToNew)
	}
	return reason
}

func (e everyAction) isReplaced() bool {
	return !slices.Contains(e.K.Names("configmaps"), "replaced") ||
		e.K.Get("configmaps", "replaced").Metadata.UID != e.uids["replaced"]
}

// An expiryPoint is just before or just after one request. Terraform's order
// varies, so a request is known by what it asks, and by how often it has.
type expiryPoint struct {
	asked string
	nth   int
	after bool
}

func (p expiryPoint) String() string {
	side := map[bool]string{false: "before", true: "after"}[p.after]
	return strings.NewReplacer(" ", "-", "/", ".").Replace(fmt.Sprint(side, " ", p.asked, " ", p.nth))
}

// parallelism gives each request its own turn in the runs that expire before
// one. The other runs would only repeat those, so they work on all resources at once.
func (p expiryPoint) parallelism() string {
	if p.after {
		return "-parallelism=10"
	}
	return "-parallelism=1"
}

func (p expiryPoint) set(k *harness.Cluster) (stop func()) {
	match := stack.Nth(p.nth, func(r stack.Request) bool { return askedBy(k, r) == p.asked })
	if p.after {
		return k.ExpireAfter(match)
	}
	return k.ExpireAt(match)
}

// Helm asks what the server offers in four bursts of 24 requests, which are all
// alike. They would outnumber the others and flatter the tally, so only some are cut.
const discovery, discoveryStride = "GET discovery", 12

var discoveryPath = regexp.MustCompile(`^/(api(/v1)?|apis(/[^/]+/[^/]+)?)$`)

func askedBy(k *harness.Cluster, r stack.Request) string {
	if discoveryPath.MatchString(r.Path) {
		return discovery
	}
	return k.Describe(r)
}

func expiryPoints(k *harness.Cluster, requests []stack.Request) []expiryPoint {
	var points []expiryPoint
	seen := map[string]int{}
	for _, request := range requests {
		asked := askedBy(k, request)
		if seen[asked]++; asked == discovery && seen[asked]%discoveryStride != 1 {
			continue
		}
		points = append(points, expiryPoint{asked, seen[asked], false}, expiryPoint{asked, seen[asked], true})
	}
	return points
}

// cutAt is the apply with one expiry. When it has ended, the project signs in again.
func (e everyAction) cutAt(point expiryPoint) harness.Trial {
	var disarm func()
	trial := e.Applying(func(k *harness.Cluster) { disarm = point.set(k) }, append([]string{point.parallelism()}, e.args...)...)
	trial.Launch = func(program string) harness.Result {
		defer e.RunAsPrinted(e.renew)
		defer disarm()
		return e.Run(e.Command(program, trial.Args...))
	}
	return trial
}

// expireAt runs tfmend with one expiry, checks the result, and says how it ended.
func (sweep expirySweep) expireAt(t *testing.T, point expiryPoint, want harness.Outcome) string {
	e := sweep.setUp(t)
	run := e.cutAt(point).MendedNoWorse(want, func() harness.Outcome {
		plain := sweep.setUp(t)
		return plain.cutAt(point).Twice(func() { plain.Terraform("apply", "-auto-approve", fixture.ToNew, replaceFlag) })
	})
	refused := len(e.K.Requests(stack.Expired))
	if run.Calls.Applies() > 2 {
		e.T.Errorf("want one retry at most\n%s", run)
	}

	if run.Code == 0 {
		run.WantSame(want)
		if refused == 0 {
			return "exit 0: no request was refused"
		}
		return "exit 0: as an unbroken apply"
	}
	reason := e.finishByHand(run.WantCode(1))
	e.wantApprovedResult()
	return "exit 1: " + reason
}

// wantMostFinished checks the share of a whole sweep that needed no help. A
// pending release does not count against it, as nobody approved a rollback.
func wantMostFinished(t *testing.T, counts map[string]int, points int) {
	ran, finished := 0, 0
	for outcome, n := range counts {
		if ran += n; strings.HasPrefix(outcome, "exit 0") {
			finished += n
		}
	}
	if judged := ran - counts["exit 1: "+leftPending]; ran == points && finished*100 < judged*75 {
		t.Errorf("%d of %d runs finished by themselves, want at least 75%%", finished, judged)
	}
}

func TestExpiryAtEveryRequest(t *testing.T) {
	for name, sweep := range map[string]expirySweep{
		"local-saved":         {false, fixture.BySavedPlan},
		"local-auto-approve":  {false, fixture.ByAutoApprove},
		"remote-saved":        {true, fixture.BySavedPlan},
		"remote-auto-approve": {true, fixture.ByAutoApprove},
	} {
		t.Run(name, func(t *testing.T) {
			healthy := sweep.setUp(t)
			earlier := len(healthy.K.Requests(stack.Any))
			unbroken := healthy.Applying(nil, append([]string{"-parallelism=1"}, healthy.args...)...).Plain()
			unbroken.WantCode(0)
			points := expiryPoints(healthy.K, healthy.K.Requests(stack.Any)[earlier:])
			want := unbroken.Outcome()
			healthy.wantApprovedResult()

			outcomes := fixture.NewTally(t)
			t.Cleanup(func() { wantMostFinished(t, outcomes.Counts, len(points)) })
			for _, point := range points {
				t.Run(point.String(), func(t *testing.T) {
					t.Parallel()
					outcome := sweep.expireAt(t, point, want)
					t.Log(outcome)
					outcomes.Add(outcome)
				})
			}
		})
	}
}
