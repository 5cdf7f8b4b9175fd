//go:build unix

package retry

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A plan records what file() returned, and Terraform refuses another result.
func TestTokenFromTheFileFunctionIsRenewed(t *testing.T) {
	t.Parallel()
	recovers(func() harness.Trial {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
		p.TokenFrom("local.token")
		p.Write("main.tf", fmt.Sprintf("locals { token = file(%q) }", p.K.TokenFile())+fixture.ConfigMap("a", `"same"`, ""))
		p.SavePlan()
		p.Setenv("TFMEND_REFRESH_COMMAND", p.K.RenewManually())
		return p.Applying(fixture.AtOnce, "saved")
	})
}

func TestBackendPasswordInThePlanIsRenewed(t *testing.T) {
	t.Parallel()
	recovers(func() harness.Trial {
		s := fixture.Scenario{Project: harness.New(t, stack.Terraform), Variant: fixture.Usual, T: t}
		backend := s.HTTPState()
		s.Unsetenv("TF_HTTP_PASSWORD")
		s.Write("main.tf", fixture.ValueVariable+fixture.CountedStep("step", "var.value"))
		s.Init("-backend-config=password=" + backend.Password())
		s.Deploy()
		s.SavePlan(fixture.ToNew)
		return harness.Trial{Project: s.Project, Args: []string{"apply", "saved"}, Expire: func() {
			backend.Expire()
			s.Setenv("TFMEND_REFRESH_COMMAND", fmt.Sprintf("'%s' init -reconfigure -backend-config=password=%s >/dev/null",
				harness.Path(t, stack.Terraform), backend.Password()))
		}}
	})
}

// The plan is applied to the backend that it names, and not to the directory's.
func TestPlanForAnotherBackendLeavesThisOneAlone(t *testing.T) {
	t.Parallel()
	s := fixture.Scenario{Project: harness.New(t, stack.Terraform), Variant: fixture.Usual, T: t}
	p := fixture.Play{Scenario: s, K: s.Cluster()}
	p.Write("backend.tf", "terraform {\n  backend \"local\" {}\n}\n")
	p.Init("-backend-config=path=dev.tfstate")
	p.Connect(p.K, stack.Kubernetes)
	p.Write("main.tf", fixture.ConfigMap("a", `"dev"`, ""))
	p.SavePlan()
	p.Init("-reconfigure", "-backend-config=path=prod.tfstate")

	run := p.Applying(fixture.AtOnce, "saved").Mended()
	if p.Exists("prod.tfstate") {
		fixture.WantEqual(t, "prod's state", p.ParseState(p.Read("prod.tfstate")).Addresses(), nil)
	}
	if run.Code == 0 {
		fixture.WantEqual(t, "dev's state", p.ParseState(p.Read("dev.tfstate")).Addresses(), []string{"kubernetes_config_map.a"})
		return
	}
	run.WantCode(1).WantMessage("backend")
	fixture.WantLanded(t, run)
}

// withTwoClusters has a refresh command that signs in to the other cluster.
func withTwoClusters(t *testing.T) (p fixture.Play, other *harness.Cluster) {
	p = fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
	other = p.SecondCluster()
	p.Write("providers.tf", fmt.Sprintf("locals { namespace = %q }\nprovider \"kubernetes\" { config_path = %q }",
		p.K.Namespace, p.K.Kubeconfig()))
	p.Setenv("TFMEND_REFRESH_COMMAND", fmt.Sprintf("cp '%s' '%s'", other.Kubeconfig(), p.K.Kubeconfig()))
	return p, other
}

// The other cluster has an object of the same name, and so of the same id.
func TestCredentialsForAnotherClusterApplyNothing(t *testing.T) {
	fixture.InParallel(t, bothApprovals, func(t *testing.T, approve fixture.Approval) {
		p, other := withTwoClusters(t)
		fixture.HandMade(other, "a", "old")
		p.Write("main.tf", fixture.ValueVariable+fixture.ConfigMap("a", "var.value", ""))
		p.Deploy()
		uid := p.K.Get("configmaps", "a").Metadata.UID
		p.Write("b.tf", fixture.ConfigMap("b", `"same"`, fixture.DependsOn("kubernetes_config_map.a")))

		p.Setenv("TF_VAR_value", "new")
		run := fixture.Stops(p.Applying(beforeUpdatingA, approve(p.Scenario)...), "somewhere else")
		fixture.WantEqual(t, "writes to the other cluster", other.Landed(), nil)
		fixture.WantEqual(t, "the state still has the first cluster's object", strings.Contains(p.State().Raw, uid), true)

		p.K.Expire() // which writes the first cluster's kubeconfig again
		p.Follow(run.Result, "With the right credentials")
		fixture.WantLanded(t, run, "PATCH configmaps/a", "POST configmaps/b")
	})
}

// The object outside -target is never read, so it cannot vouch for the other cluster.
func TestATargetedApplyIsNotRepeatedOnAnotherCluster(t *testing.T) {
	t.Parallel()
	p, other := withTwoClusters(t)
	p.Write("main.tf", fixture.ValueVariable+fixture.ConfigMap("a", "var.value", "")+fixture.ConfigMap("b", `"same"`, ""))
	p.Deploy()
	inRefresh := fixture.JustBefore(http.MethodGet, "configmaps/a")
	fixture.Stops(p.Applying(inRefresh, "-auto-approve", "-target=kubernetes_config_map.a", fixture.ToNew), "somewhere else")
	fixture.WantEqual(t, "writes to the other cluster", other.Landed(), nil)
}

func TestAStopKeepsTheTargetsOfASavedPlan(t *testing.T) {
	t.Parallel()
	p, _ := withTwoClusters(t)
	p.Write("main.tf", fixture.ValueVariable+fixture.ConfigMap("a", "var.value", "")+fixture.ConfigMap("b", `"same"`, ""))
	p.Deploy()
	p.SavePlan("-destroy", "-target=kubernetes_config_map.a", fixture.ToNew)
	run := fixture.Stops(p.Applying(fixture.JustBefore(http.MethodDelete, "configmaps/a"), "saved"), "-var and -var-file flags")
	p.K.Expire() // which writes the first cluster's kubeconfig again
	p.Follow(run.Result, "With the right credentials")
	fixture.WantEqual(t, "what is left", p.K.Names("configmaps"), []string{"b"})
}

// The refresh cannot get to the first three objects, so it takes a fourth to tell the clusters apart.
func TestUnreachableObjectsGiveWayToAnother(t *testing.T) {
	t.Parallel()
	p, other := withTwoClusters(t)
	fixture.HandMade(other, "z", "same")
	config := fixture.ValueVariable + fixture.ConfigMap("z", `"same"`, "")
	for _, name := range []string{"b", "c", "d"} {
		config += fixture.ConfigMap(name, `"same"`, fixture.DependsOn("terraform_data.behind"))
	}
	p.Write("main.tf", config+fixture.ConfigMap("a", `"same"`, `count = var.value == "old" ? 0 : 1`)+`
locals { id = var.value == "old" ? "none" : kubernetes_config_map.a[0].id }
resource "terraform_data" "behind" { input = local.id }`)
	p.Deploy()
	p.SavePlan(fixture.ToNew)

	fixture.Stops(p.Applying(fixture.JustBefore(http.MethodPost, "configmaps/a"), "saved"), "somewhere else", "kubernetes_config_map.z")
	fixture.WantEqual(t, "writes to the other cluster", other.Landed(), nil)
}

// Terraform would destroy the old object, and then refuse to make one with another token in it.
func TestReplacementThatStoresTheTokenIsNotBegun(t *testing.T) {
	t.Parallel()
	p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
	p.Write("main.tf", fixture.ValueVariable+fixture.RenamedConfigMap("a", "data.local_sensitive_file.token.content", ""))
	p.Deploy()
	p.Setenv("TF_VAR_value", "new")
	p.SavePlan()
	run := fixture.Stops(p.Applying(fixture.AtOnce, "saved"), "kubernetes_config_map.a", "reads a renewed")
	fixture.WantLanded(t, run)
	p.Follow(run.Result, "To go on")
	fixture.WantLanded(t, run, "DELETE configmaps/a-old", "POST configmaps/a-new")
}

const twoSecretsFromOneRequest = `
ephemeral "kubernetes_token_request_v1" "shared" {
  metadata {
    name      = "robot"
    namespace = local.namespace
  }
  spec { audiences = ["tests"] }
}
resource "kubernetes_secret_v1" "first" {
  metadata {
    name      = "first"
    namespace = local.namespace
  }
  data_wo          = { value = ephemeral.kubernetes_token_request_v1.shared.token }
  data_wo_revision = 1
}
resource "kubernetes_secret_v1" "second" {
  metadata {
    name      = "second"
    namespace = local.namespace
  }
  data_wo          = { value = ephemeral.kubernetes_token_request_v1.shared.token }
  data_wo_revision = 1
  depends_on       = [kubernetes_secret_v1.first]
}
`

func TestValueMadeAnewInEachRunIsNotSplit(t *testing.T) {
	type source struct{ config, kind string }
	fixture.InParallel(t, map[string]source{
		"ephemeral": {twoSecretsFromOneRequest, "secrets"},
		"uuid": {"locals { shared = uuid() }" + fixture.ConfigMap("first", "local.shared", "") +
			fixture.ConfigMap("second", "local.shared", fixture.DependsOn("kubernetes_config_map.first")), "configmaps"},
	}, func(t *testing.T, c source) {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
		p.K.Create("serviceaccounts", stack.Object{Metadata: stack.Metadata{Name: "robot"}})
		p.Write("main.tf", c.config)
		p.SavePlan()
		fixture.Stops(p.Applying(fixture.JustBefore(http.MethodPost, c.kind+"/second"), "saved"), "another value")
		fixture.WantEqual(t, "the objects", p.K.Names(c.kind), []string{"first"})
	})
}
