//go:build unix && faults

package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

const protectedDeployment = `
wait_for_rollout = false
lifecycle { prevent_destroy = true }
spec {
  selector { match_labels = { app = "a" } }
  template {
    metadata { labels = { app = "a" } }
    ` + podSpec + `
  }
}`

func TestMoreStopsAndTheirCommands(t *testing.T) {
	keepIt, goOn := []string{"To keep it", "Then"}, []string{"To go on"}
	withHelm := []stack.Provider{stack.Helm}
	inParallel(t, map[string]stopCase{
		"a tainted deployment under prevent_destroy": {
			config: kubernetesObject("kubernetes_deployment_v1", protectedDeployment),
			at:     always(afterCreating("deployments/a")), says: "a lifecycle setting", follow: keepIt,
		},
		"a tainted pod that runs once": {
			config: kubernetesObject("kubernetes_pod_v1", runOnceSpec),
			at:     always(afterCreating("pods/a")), says: "may hold data", follow: keepIt,
		},
		"a tainted pod that inherits create_before_destroy": {
			config: plainPod + configMap("user", "kubernetes_pod_v1.a.id", "lifecycle { create_before_destroy = true }"),
			at:     always(afterCreating("pods/a")), says: "an inherited create_before_destroy", follow: keepIt,
		},
		"a finished secret that shares its password": {
			config: onePasswordInTwoSecrets, providers: []stack.Provider{stack.Random},
			at:   always(justBefore(http.MethodPost, "secrets/second")),
			says: "another value", byHand: raiseRevision, follow: []string{"To give all one value"},
			except: []string{"landed", "data_wo_revision", "identity"},
		},
		"a time that names an object and a reference to it": {
			config: `locals { name = uuidv5("dns", timestamp()) }` +
				strings.Replace(configMap("a", `"same"`, ""), `= "a"`, "= local.name", 1) +
				configMap("user", "local.name", dependsOn("kubernetes_config_map.a")),
			at: func(play) cut {
				return justBefore(http.MethodPost, "configmaps/user").meanwhile(func() { time.Sleep(time.Second) })
			},
			says: "local.name", follow: goOn, except: []string{"landed"},
		},
		"a key that reads as a colour": {
			before: configMap("a", `"same"`, `for_each = toset(["[default]"])`), config: "# empty", args: autoApproved,
			at: always(justBefore(http.MethodDelete, "configmaps/a")), says: "does not agree with the state", follow: goOn,
		},
		"a create with a generated name": {
			config: strings.Replace(kubernetesObject("kubernetes_config_map", ""), "name      =", "generate_name =", 1),
			at:     always(atOnce), says: "may have made an object", follow: []string{"Then"},
			except: []string{"configmaps/a", ".name", ".id", ".uid"},
		},
		"a pending replacement beside a stop": {
			before: renamedConfigMap("b", `"same"`, "") + valueVariable,
			config: renamedConfigMap("b", `"same"`, "") + valueVariable +
				configMap("c", `file("${each.key}.txt")`, `for_each = toset(["a"])`),
			args: []string{"-auto-approve", "-replace=kubernetes_config_map.b"},
			at:   always(func(k *harness.Cluster) { k.ExpireAt(stack.Write("/configmaps")) }),
			says: "-replace=kubernetes_config_map.b", follow: goOn,
		},
		"a pending Helm install": {
			config: harness.HelmRelease, providers: withHelm, args: autoApproved,
			at:   always(justBefore(http.MethodPost, "configmaps/app")),
			says: "helm uninstall app --namespace test-", follow: []string{"To see", "If it is pending", "Then"},
			except: []string{"landed"},
		},
		"a pending Helm upgrade": {
			before: harness.HelmRelease, config: strings.Replace(harness.HelmRelease, `"old"`, `"new"`, 1), providers: withHelm,
			at:   always(justBefore(http.MethodPatch, "configmaps/app")),
			says: "left its release pending", follow: []string{"To see", "If nobody is working on it", "Then"},
			except: []string{"landed", "sh.helm.release", "revision"},
		},
	}, func(t *testing.T, c stopCase) { c.test(t) })
}

// With a dead token, this provider reads the release as missing, so that the plan lacks its destroy.
func TestReleaseMissingFromADestroyStopsTheRetry(t *testing.T) {
	t.Parallel()
	p := newPlay(t, usual, stack.Kubernetes, stack.Helm3)
	p.Write("main.tf", configMap("a", `"same"`, "")+strings.Replace(helm3Release, "  chart ",
		dependsOn("kubernetes_config_map.a")+"\n  chart ", 1))
	p.deploy()
	trial := p.applying(func(k *harness.Cluster) { k.ExpireAt(stack.Call(http.MethodGet, "/secrets")) })
	trial.Args = []string{"destroy", "-auto-approve"}
	run := stops(trial, "helm_release.app", "wrongly called gone")
	p.follow(run.Result, "To go on")
	wantEqual(t, "ConfigMaps", p.k.Names("configmaps"), nil)
}

// The old release is reported uninstalled, and one of the same name is in the state by then.
func TestReleaseThatMovesToAnotherClusterLeavesTheOldOne(t *testing.T) {
	t.Parallel()
	setUp := func() (play, *harness.Cluster, harness.Trial) {
		p := newPlay(t, usual, stack.Kubernetes, stack.Helm3)
		other := p.SecondCluster()
		p.Write("other.tf", fmt.Sprintf("provider \"helm\" {\nalias = \"other\"\nkubernetes = { config_path = %q }\n}", other.Kubeconfig()))
		p.Write("main.tf", helm3Release+configMap("a", `"old"`, ""))
		p.deploy()
		p.Write("main.tf", strings.Replace(helm3Release, `"app" {`, "\"moved\" {\nprovider = helm.other", 1)+configMap("a", `"new"`, ""))
		return p, other, p.applying(atOnce, bySavedPlan(p.scenario)...)
	}
	plain, _, trial := setUp()
	trial.Stuck()
	plain.deploy()
	wantEqual(t, "what plain Terraform leaves on the old cluster", plain.k.Names("configmaps"), []string{"a", "app"})

	p, other, trial := setUp()
	trial.Mended().WantCode(0).WantApplies(2)
	wantEqual(t, "the old cluster", p.k.Names("configmaps"), []string{"a"})
	wantEqual(t, "the new cluster", other.Names("configmaps"), []string{"app"})
	wantEqual(t, "the state", p.State().Addresses(), []string{"helm_release.moved", "kubernetes_config_map.a"})
}

func TestTokenInTheArgumentsOfExecIsRenewed(t *testing.T) {
	t.Parallel()
	recovers(func() harness.Trial {
		p := newPlay(t, usual, stack.Kubernetes)
		p.WriteScript("login", `echo '{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential",
  "status": {"token": "'"$1"'"}}'`)
		p.Write("providers.tf", strings.Replace(p.Read("providers.tf"), "token = data.local_sensitive_file.token.content", `exec {
  api_version = "client.authentication.k8s.io/v1beta1"
  command     = "./login"
  args        = [data.local_sensitive_file.token.content]
}`, 1))
		p.Write("main.tf", configMap("a", `"same"`, ""))
		return p.applying(atOnce, bySavedPlan(p.scenario)...)
	})
}

func TestTaintedAWSObjectsThatAreNeitherKeptNorReplaced(t *testing.T) {
	type create struct {
		config, request, says string
		follow                []string
	}
	inParallel(t, map[string]create{
		// A second plan would not set the retention, so only a replacement makes this one whole.
		"ignore_changes": {`
resource "aws_cloudwatch_log_group" "it" {
  name              = "it"
  retention_in_days = 7
  lifecycle { ignore_changes = [retention_in_days] }
}`, "CreateLogGroup", "a lifecycle setting", []string{"Then, or to replace it"}},
		"a database": {`
resource "aws_db_instance" "it" {
  identifier          = "it"
  engine              = "postgres"
  instance_class      = "db.t3.micro"
  allocated_storage   = 20
  username            = "app"
  password            = "not-a-secret"
  skip_final_snapshot = true
}`, "CreateDBInstance", "may hold data", []string{"To keep it", "Then"}},
	}, func(t *testing.T, c create) {
		o := newOnAWS(t, c.config)
		run := stops(o.savedTrial(o.after(c.request)), c.says)
		said := run.Messages()
		if strings.Index(said, "To keep it") > strings.Index(said, "to replace it") || strings.Contains(said, "set TFMEND_REFRESH_COMMAND") {
			t.Errorf("want keeping offered first, and no advice on what is set already\n%s", run)
		}
		scenario{Project: o.Project, t: t}.follow(run.Result, c.follow...)
		wantEqual(t, "the next plan", o.Pending(), nil)
		if c.request == "CreateLogGroup" {
			wantEqual(t, "the retention", string(o.State().Instances["aws_cloudwatch_log_group.it"].Attributes["retention_in_days"]), "7")
		}
	})
}
