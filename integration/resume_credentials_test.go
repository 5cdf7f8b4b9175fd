//go:build unix

package integration

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestTagThatCameWithTheTokenIsNotRenewed(t *testing.T) {
	t.Parallel()
	run := recovers(func() harness.Trial {
		p := newPlay(t, usual, stack.Kubernetes, stack.External)
		p.tokenFrom("data.external.login.result.token")
		p.WriteScript("login", fmt.Sprintf(`printf '{"token": "%%s", "tag": "%%s"}' "$(cat '%s')" "$(cat tag.txt)"`,
			p.k.TokenFile()))
		p.Write("tag.txt", "v1")
		p.Write("main.tf", `
data "external" "login" { program = ["./login"] }
resource "terraform_data" "build" {}
resource "kubernetes_config_map" "a" {
  metadata {
    name      = "a"
    namespace = local.namespace
  }
  data = { value = data.external.login.result.tag, build = terraform_data.build.id }
}`)
		p.savePlan()
		p.Write("tag.txt", "v2")
		return p.applying(atOnce, "saved")
	})
	wantEqual(t, "the deployed tag", playOf(t, run).k.Value("a"), "v1")
}

// A new plan would want to run the step again, and so could not read the token.
func TestTokenBehindAFinishedStepIsRenewed(t *testing.T) {
	inParallel(t, bothApprovals, func(t *testing.T, approve approval) {
		recovers(func() harness.Trial {
			p := newPlay(t, usual, stack.Kubernetes)
			p.tokenFrom("data.local_sensitive_file.late.content")
			p.Write("main.tf", countedStep("login", "timestamp()")+configMap("a", `"same"`, "")+fmt.Sprintf(`
data "local_sensitive_file" "late" {
  filename   = %q
  depends_on = [terraform_data.login]
}`, p.k.TokenFile()))
			return p.applying(justBefore(http.MethodPost, "configmaps/a"), approve(p.scenario)...)
		})
	})
}

// The plan knows no host, as with a cluster that the same apply makes.
func TestProviderConfiguredInTheSameApplyResumes(t *testing.T) {
	inParallel(t, bothApprovals, func(t *testing.T, approve approval) {
		recovers(func() harness.Trial {
			p := newPlay(t, usual, stack.Kubernetes)
			host, ca := strconv.Quote(p.k.URL), strconv.Quote(p.k.CA)
			p.Write("providers.tf", strings.NewReplacer(
				host, "terraform_data.cluster.output[0]",
				ca, "terraform_data.cluster.output[1]",
				"token = ", `token = terraform_data.cluster.id == "" ? "" : `,
			).Replace(p.Read("providers.tf")))
			p.Write("main.tf", `resource "terraform_data" "cluster" { input = [`+host+", "+ca+"] }"+
				configMap("a", `"same"`, "")+configMap("b", `"same"`, dependsOn("kubernetes_config_map.a")))
			return p.applying(justBefore(http.MethodPost, "configmaps/b"), approve(p.scenario)...)
		})
	})
}

// A plan records what file() returned, and Terraform refuses another result.
func TestTokenFromTheFileFunctionIsRenewed(t *testing.T) {
	t.Parallel()
	recovers(func() harness.Trial {
		p := newPlay(t, usual, stack.Kubernetes)
		p.tokenFrom("local.token")
		p.Write("main.tf", fmt.Sprintf("locals { token = file(%q) }", p.k.TokenFile())+configMap("a", `"same"`, ""))
		p.savePlan()
		p.Setenv("TFMEND_REFRESH_COMMAND", p.k.RenewManually())
		return p.applying(atOnce, "saved")
	})
}

// Terraform refuses a -var that differs from the plan's value, and prints both.
func TestOldTokenOnTheCommandLineIsReplaced(t *testing.T) {
	inParallel(t, bothApprovals, func(t *testing.T, approve approval) {
		var expired string
		run := recovers(func() harness.Trial {
			p := newPlay(t, usual, stack.Kubernetes)
			p.tokenInVariable()
			p.Unsetenv("TF_VAR_token")
			p.tokenFrom("var.token")
			p.Write("main.tf", configMap("a", `"same"`, ""))
			expired = p.k.Token()
			flag := "-var=token=" + expired
			args := append([]string{flag}, approve(p.scenario, flag)...)
			return p.applying(justBefore(http.MethodPost, "configmaps/a"), args...)
		})
		run.WantHidden(playOf(t, run).k.Token())
		wantEqual(t, "the old token was printed", strings.Contains(run.Stdout+run.Stderr, expired), false)
	})
}

func TestBackendPasswordInThePlanIsRenewed(t *testing.T) {
	t.Parallel()
	recovers(func() harness.Trial {
		s := scenario{harness.New(t, stack.Terraform), usual, t}
		backend := s.HTTPState()
		s.Unsetenv("TF_HTTP_PASSWORD")
		s.Write("main.tf", valueVariable+countedStep("step", "var.value"))
		s.Init("-backend-config=password=" + backend.Password())
		s.deploy()
		s.savePlan(toNew)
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
	s := scenario{harness.New(t, stack.Terraform), usual, t}
	p := play{s, s.Cluster()}
	p.Write("backend.tf", "terraform {\n  backend \"local\" {}\n}\n")
	p.Init("-backend-config=path=dev.tfstate")
	p.Connect(p.k, stack.Kubernetes)
	p.Write("main.tf", configMap("a", `"dev"`, ""))
	p.savePlan()
	p.Init("-reconfigure", "-backend-config=path=prod.tfstate")

	run := p.applying(atOnce, "saved").Mended()
	if p.Exists("prod.tfstate") {
		wantEqual(t, "prod's state", p.ParseState(p.Read("prod.tfstate")).Addresses(), nil)
	}
	if run.Code == 0 {
		wantEqual(t, "dev's state", p.ParseState(p.Read("dev.tfstate")).Addresses(), []string{"kubernetes_config_map.a"})
		return
	}
	run.WantCode(1).WantMessage("backend")
	wantLanded(t, run)
}

// withTwoClusters has a refresh command that signs in to the other cluster.
func withTwoClusters(t *testing.T) (p play, other *harness.Cluster) {
	p = newPlay(t, usual, stack.Kubernetes)
	other = p.SecondCluster()
	p.Write("providers.tf", fmt.Sprintf("locals { namespace = %q }\nprovider \"kubernetes\" { config_path = %q }",
		p.k.Namespace, p.k.Kubeconfig()))
	p.Setenv("TFMEND_REFRESH_COMMAND", fmt.Sprintf("cp '%s' '%s'", other.Kubeconfig(), p.k.Kubeconfig()))
	return p, other
}

// The other cluster has an object of the same name, and so of the same id.
func TestCredentialsForAnotherClusterApplyNothing(t *testing.T) {
	inParallel(t, bothApprovals, func(t *testing.T, approve approval) {
		p, other := withTwoClusters(t)
		handMade(other, "a", "old")
		p.Write("main.tf", valueVariable+configMap("a", "var.value", ""))
		p.deploy()
		uid := p.k.Get("configmaps", "a").Metadata.UID
		p.Write("b.tf", configMap("b", `"same"`, dependsOn("kubernetes_config_map.a")))

		p.Setenv("TF_VAR_value", "new")
		run := stops(p.applying(beforeUpdatingA, approve(p.scenario)...), "somewhere else")
		wantEqual(t, "writes to the other cluster", other.Landed(), nil)
		wantEqual(t, "the state still has the first cluster's object", strings.Contains(p.State().Raw, uid), true)

		p.k.Expire() // which writes the first cluster's kubeconfig again
		p.follow(run.Result, "With the right credentials")
		wantLanded(t, run, "PATCH configmaps/a", "POST configmaps/b")
	})
}

// The refresh cannot get to the first three objects, so it takes a fourth to tell the clusters apart.
func TestUnreachableObjectsGiveWayToAnother(t *testing.T) {
	t.Parallel()
	p, other := withTwoClusters(t)
	handMade(other, "z", "same")
	config := valueVariable + configMap("z", `"same"`, "")
	for _, name := range []string{"b", "c", "d"} {
		config += configMap(name, `"same"`, dependsOn("terraform_data.behind"))
	}
	p.Write("main.tf", config+configMap("a", `"same"`, `count = var.value == "old" ? 0 : 1`)+`
locals { id = var.value == "old" ? "none" : kubernetes_config_map.a[0].id }
resource "terraform_data" "behind" { input = local.id }`)
	p.deploy()
	p.savePlan(toNew)

	stops(p.applying(justBefore(http.MethodPost, "configmaps/a"), "saved"), "somewhere else", "kubernetes_config_map.z")
	wantEqual(t, "writes to the other cluster", other.Landed(), nil)
}

// Terraform would destroy the old object, and then refuse to make one with another token in it.
func TestReplacementThatStoresTheTokenIsNotBegun(t *testing.T) {
	t.Parallel()
	p := newPlay(t, usual, stack.Kubernetes)
	p.Write("main.tf", valueVariable+renamedConfigMap("a", "data.local_sensitive_file.token.content", ""))
	p.deploy()
	p.Setenv("TF_VAR_value", "new")
	p.savePlan()
	run := stops(p.applying(atOnce, "saved"), "kubernetes_config_map.a", "reads a renewed")
	wantLanded(t, run)
	p.follow(run.Result, "To go on")
	wantLanded(t, run, "DELETE configmaps/a-old", "POST configmaps/a-new")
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
	inParallel(t, map[string]source{
		"ephemeral": {twoSecretsFromOneRequest, "secrets"},
		"uuid": {"locals { shared = uuid() }" + configMap("first", "local.shared", "") +
			configMap("second", "local.shared", dependsOn("kubernetes_config_map.first")), "configmaps"},
	}, func(t *testing.T, c source) {
		p := newPlay(t, usual, stack.Kubernetes)
		p.k.Create("serviceaccounts", stack.Object{Metadata: stack.Metadata{Name: "robot"}})
		p.Write("main.tf", c.config)
		p.savePlan()
		stops(p.applying(justBefore(http.MethodPost, c.kind+"/second"), "saved"), "another value")
		wantEqual(t, "the objects", p.k.Names(c.kind), []string{"first"})
	})
}
