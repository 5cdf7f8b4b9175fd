//go:build unix

package retry

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// withOneConfigMap deploys a config map, and leaves a change to it pending.
func withOneConfigMap(t *testing.T) (*harness.Project, *harness.Cluster) {
	p := harness.New(t, stack.Terraform)
	k := p.Cluster()
	p.Connect(k, stack.Kubernetes)
	p.Write("main.tf", fixture.ConfigMap("a", `"old"`, ""))
	p.Terraform("apply", "-auto-approve").WantCode(0)
	p.Write("main.tf", fixture.ConfigMap("a", `"new"`, ""))
	return p, k
}

// duringNextCommand picks the reads of the config map until tfmend has started one more command than the next.
func duringNextCommand(p *harness.Project, command string) stack.Match {
	last, read := p.Calls().Count(command)+1, stack.On(http.MethodGet, "configmaps/a")
	return func(r stack.Request) bool { return read(r) && p.Calls().Count(command) <= last }
}

func TestBriefOutageBeforeAnyChangeIsRetried(t *testing.T) {
	t.Parallel()
	p, k := withOneConfigMap(t)
	stop := k.Refuse(duringNextCommand(p, "plan"))
	p.Terraform("plan").WantCode(1).WantOutput("EOF")
	p.Setenv("TFMEND_RECORD", p.Path("record"))
	p.Tfmend("plan", "-detailed-exitcode").WantCode(2).WantOutput(`"old" -> "new"`).
		WantMessage("kubernetes_config_map.a", "(transient-network); running plan again")
	fixture.WantEqual(t, "the retry is recorded", strings.Contains(p.Read("record"), `"transient-network"`), true)
	stop()

	k.Fail(duringNextCommand(p, "apply"), http.StatusServiceUnavailable)
	p.Tfmend("apply", "-auto-approve", "-json").WantCode(0).WantStream().WantApplies(2)
	fixture.WantEqual(t, "the value in the cluster", k.Value("a"), "new")
	fixture.WantEqual(t, "writes", len(k.Requests(stack.On(http.MethodPatch, "configmaps/a"))), 1)
}

func TestOutageIsRetriedOnceAndOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	p, k := withOneConfigMap(t)
	k.Fail(stack.On(http.MethodGet, "configmaps/a"), http.StatusBadGateway)
	wantPlans := func(r harness.Result, n int) {
		t.Helper()
		fixture.WantEqual(t, "plans", r.WantCode(1).Calls.Count("plan"), n)
	}
	wantPlans(p.Tfmend("plan").WantMessage("check the network", "the retry did not succeed"), 2)

	pausing := p.Start(p.TfmendCommand("plan"))
	pausing.Await("running plan again")
	pausing.Signal(syscall.SIGINT)
	wantPlans(pausing.Wait(), 1)

	p.Setenv("TFMEND_OBSERVE", "1")
	wantPlans(p.Tfmend("plan").WantMessage("(transient-network); would run plan again"), 1)
	p.Unsetenv("TFMEND_OBSERVE")
	p.Setenv("TFMEND_SKIP", "transient-network")
	wantPlans(p.Tfmend("plan").WantSilence(), 1)
}

func TestOutageInAChangeOrAClosedPortIsNotRetried(t *testing.T) {
	t.Parallel()
	p, k := withOneConfigMap(t)
	k.Refuse(stack.Write("/configmaps"))
	p.Tfmend("apply", "-auto-approve").WantCode(1).WantOutput("EOF").WantApplies(1).WantSilence()
	k.Close()
	refused := p.Tfmend("plan").WantCode(1).WantOutput("connection refused").WantSilence()
	fixture.WantEqual(t, "plans", refused.Calls.Count("plan"), 1)
}
