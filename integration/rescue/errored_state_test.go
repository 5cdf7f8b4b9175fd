//go:build unix

package rescue

import (
	"context"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// dieMidApply sets up a project whose backend and provider share a token, which
// expires between its two ConfigMaps. It returns the command that renews it.
func dieMidApply(s fixture.Scenario) (k *harness.Cluster, renew string) {
	k = s.RemoteState()
	s.Connect(k, stack.Kubernetes)
	s.Write("main.tf", fixture.ConfigMap("first", `"1"`, "")+fixture.ConfigMap("second", `"2"`, "depends_on = [kubernetes_config_map.first]"))
	s.Init()
	k.ExpireAt(stack.Nth(2, stack.Write("/configmaps")))
	return k, k.RenewManually()
}

func wantEachCreatedOnce(s fixture.Scenario, k *harness.Cluster) {
	s.T.Helper()
	creates := k.Requests(func(r stack.Request) bool { return !r.Expired && stack.Call(http.MethodPost, "/configmaps")(r) })
	fixture.WantEqual(s.T, "creates", len(creates), 2)
	fixture.WantEqual(s.T, "ConfigMaps", k.Names("configmaps"), []string{"first", "second"})
	fixture.WantEqual(s.T, "the next plan, which needs the lock", s.Pending(), nil)
}

func TestPlainTerraformForksUnsavedState(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		_, renew := dieMidApply(s)
		s.Terraform("apply", "-auto-approve").WantCode(1).WantOutput("Failed to persist state", "Error releasing the state lock")
		s.RunAsPrinted(renew).WantCode(0)
		s.Terraform("apply", "-auto-approve").WantCode(1).WantOutput("Error acquiring the state lock")
		s.Terraform("apply", "-auto-approve", "-lock=false").WantCode(1).WantOutput("already exists")
	})
}

func TestUnsavedStateIsPushed(t *testing.T) {
	variants := append([]fixture.Variant{{Program: stack.OldestTerraform}}, fixture.WithIdentities...)
	fixture.WithEachApproval(t, variants, func(t *testing.T, s fixture.Scenario, approve fixture.Approval) {
		k, renew := dieMidApply(s)
		s.Setenv("TFMEND_REFRESH_COMMAND", renew)

		s.Mend("apply", approve(s)...).WantCode(0).WantApplies(2).WantMessage("pushed errored.tfstate", "released")

		wantEachCreatedOnce(s, k)
		fixture.WantEqual(t, "errored.tfstate is left", s.Exists("errored.tfstate"), false)
	})
}

func TestUnsavedStateIsRecoveredAsPrinted(t *testing.T) {
	fixture.InVariants(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario) {
		k, renew := dieMidApply(s)

		failed := s.Mend("apply", "-auto-approve").WantCode(1).WantApplies(1).WantMessage("errored.tfstate")

		fixture.WantEqual(t, "errored.tfstate", s.ParseState(s.Read("errored.tfstate")).Addresses(), []string{"kubernetes_config_map.first"})
		fixture.WantNoLockBroken(t, failed)
		s.RunAsPrinted(renew + "\necho yes | " + fixture.ListedCommands(failed)[0]).WantCode(0)
		s.Mend("apply", "-auto-approve").WantCode(0).WantApplies(1)
		wantEachCreatedOnce(s, k)
	})
}

func TestWaitingApplyStartsFromThePushedState(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		s.Write("main.tf", fixture.PausedStep("once"))
		theirs := s.RemoteState()
		s.Init()
		waiter := harness.New(t, s.Program)
		if err := os.CopyFS(waiter.Dir, os.DirFS(s.Dir)); err != nil {
			t.Fatal(err)
		}
		waiter.Write("once.go", "")
		ours := s.RemoteState()
		s.Init("-reconfigure")
		s.Setenv("TFMEND_REFRESH_COMMAND", ours.RenewManually())

		apply := s.Start(s.TfmendCommand("apply", "-auto-approve", "-lock-timeout=2m"))
		apply.Await("paused")
		asked := make(chan struct{})
		theirs.Before(stack.Nth(1, stack.Call("", "/leases/")), func() { close(asked) })
		waiting := waiter.Start(waiter.TerraformCommand("apply", "-auto-approve", "-lock-timeout=2m"))
		<-asked
		expired := ours.Token()
		ours.Expire()
		// Of two runs that ask for a free lease at once, this backend fails one. So the race ends with the push.
		ended, end := context.WithCancel(t.Context())
		push := func(r stack.Request) bool { return r.Token != expired && stack.Write("/secrets/")(r) }
		ours.After(stack.Nth(1, push), func() {
			theirs.Before(stack.Call("", "/leases/"), func() { <-ended.Done() })
		})
		s.Write("once.go", "")

		rescued := apply.Wait()
		end()
		rescued.WantCode(0).WantMessage("pushed errored.tfstate")
		waiting.Wait().WantCode(0).WantOutput("No changes")
		fixture.WantEqual(t, "the waiting apply ran the step", waiter.Exists("once.runs"), false)
		fixture.WantEqual(t, "runs of the step", s.Runs("once"), 1)
		writes := ours.Requests(func(r stack.Request) bool { return !r.Expired && stack.Write("")(r) })
		var order strings.Builder
		for _, w := range writes {
			order.WriteString(regexp.MustCompile(`leases|secrets`).FindString(w.Path) + " ")
		}
		if !strings.Contains(order.String(), "leases secrets leases") {
			t.Errorf("the writes were to %s; want the state's between taking the lock and releasing it", &order)
		}
	})
}

func TestAnotherRunsLockIsNeverReleased(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		_, renew := dieMidApply(s)
		s.Setenv("TFMEND_REFRESH_COMMAND", "until [ -e renewed ]; do sleep 0.05; done")
		s.Setenv("TFMEND_REFRESH_TIMEOUT", "5m")
		apply := s.Start(s.TfmendCommand("apply", "-auto-approve"))
		apply.Await("running TFMEND_REFRESH_COMMAND")

		// The same user on the same host breaks the lock, and takes one of their own.
		s.RunAsPrinted(renew).WantCode(0)
		lockID := func() string {
			refused := s.Terraform("plan", "-no-color").WantCode(1).WantOutput("Lock Info")
			return regexp.MustCompile(`ID: +(\S+)`).FindStringSubmatch(refused.Stderr)[1]
		}
		s.Terraform("force-unlock", "-force", lockID()).WantCode(0)
		other := s.Start(s.TerraformCommand("apply"))
		other.Await(fixture.ApprovalPrompt)
		theirs := lockID()
		s.Write("renewed", "")

		failed := apply.Wait().WantCode(1).WantApplies(1).WantMessage("not provably this run's")
		fixture.WantEqual(t, "the lock", lockID(), theirs)
		fixture.WantEqual(t, "pushes", failed.Calls.Count("state push"), 0)
		fixture.WantEqual(t, "errored.tfstate is kept", s.Exists("errored.tfstate"), true)
		fixture.WantNoLockBroken(t, failed)
		other.Type("no\n")
		other.Wait().WantCode(1)
	})
}

func TestEarlierErroredStateIsNeverPushed(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		backend := s.RemoteState()
		s.Write("main.tf", fixture.CountedStep("step", "1"))
		s.Init()
		s.Write("errored.tfstate", fixture.MendableState)
		s.Setenv("TFMEND_REFRESH_COMMAND", backend.RenewManually())

		backend.Expire()
		apply := s.Mend("apply", "-auto-approve").WantCode(0).WantMessage("errored.tfstate is left from an earlier run")

		fixture.WantEqual(t, "pushes", apply.Calls.Count("state push"), 0)
		fixture.WantEqual(t, "errored.tfstate", s.Read("errored.tfstate"), fixture.MendableState)
		fixture.WantEqual(t, "runs of the step", s.Runs("step"), 1)
	})
}

func TestNoResumeWhenErroredStateCannotBeWritten(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		k, renew := dieMidApply(s)
		s.Setenv("TFMEND_REFRESH_COMMAND", renew)
		// Unlike a read-only directory, this stops root too.
		if err := os.Symlink("missing/file", s.Path("errored.tfstate")); err != nil {
			t.Fatal(err)
		}

		failed := s.Mend("apply", "-auto-approve").WantCode(1).WantApplies(1).WantMessage("reached neither", "import what this run created")

		s.Terraform("plan").WantCode(1).WantOutput("Error acquiring the state lock")
		s.Remove("errored.tfstate")
		s.RunAsPrinted("echo yes | "+fixture.ListedCommands(failed)[0]).WantCode(0).WantMessage("import what it created", "released")
		s.Terraform("import", "kubernetes_config_map.first", k.Namespace+"/first").WantCode(0)
		s.Mend("apply", "-auto-approve").WantCode(0).WantApplies(1)
		wantEachCreatedOnce(s, k)
	})
}

func TestNoRetryOverUnsavedState(t *testing.T) {
	fixture.InEveryVariant(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario) {
		backend := s.RemoteState()
		s.Write("main.tf", fixture.CountedStep("once", "1"))
		s.Init()

		backend.RenewManually()
		backend.ExpireAt(stack.Write("/secrets"))
		s.Mend("apply", "-auto-approve").WantCode(1).WantApplies(1).WantMessage("errored.tfstate")

		fixture.WantEqual(t, "runs of the step", s.Runs("once"), 1)
		fixture.WantEqual(t, "errored.tfstate", s.ParseState(s.Read("errored.tfstate")).Addresses(), []string{"terraform_data.once"})
	})
}
