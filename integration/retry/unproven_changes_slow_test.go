//go:build unix && faults

package retry

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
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
	fixture.InParallel(t, map[string]stopCase{
		"a tainted deployment under prevent_destroy": {
			config: kubernetesObject("kubernetes_deployment_v1", protectedDeployment),
			at:     always(afterCreating("deployments/a")), says: "a lifecycle setting", follow: keepIt,
		},
		"a tainted pod that runs once": {
			config: kubernetesObject("kubernetes_pod_v1", runOnceSpec),
			at:     always(afterCreating("pods/a")), says: "may hold data", follow: keepIt,
		},
		"a tainted pod that inherits create_before_destroy": {
			config: plainPod + fixture.ConfigMap("user", "kubernetes_pod_v1.a.id", "lifecycle { create_before_destroy = true }"),
			at:     always(afterCreating("pods/a")), says: "an inherited create_before_destroy", follow: keepIt,
		},
		"a finished secret that shares its password": {
			config: onePasswordInTwoSecrets, providers: []stack.Provider{stack.Random},
			at:   always(fixture.JustBefore(http.MethodPost, "secrets/second")),
			says: "another value", byHand: raiseRevision, follow: []string{"To give all one value"},
			except: []string{"landed", "data_wo_revision", "identity"},
		},
		"a time that names an object and a reference to it": {
			config: `locals { name = uuidv5("dns", timestamp()) }` +
				strings.Replace(fixture.ConfigMap("a", `"same"`, ""), `= "a"`, "= local.name", 1) +
				fixture.ConfigMap("user", "local.name", fixture.DependsOn("kubernetes_config_map.a")),
			at: func(fixture.Play) fixture.Cut {
				return fixture.JustBefore(http.MethodPost, "configmaps/user").Meanwhile(func() { time.Sleep(time.Second) })
			},
			says: "local.name", follow: goOn, except: []string{"landed"},
		},
		"a key that reads as a colour": {
			before: fixture.ConfigMap("a", `"same"`, `for_each = toset(["[default]"])`), config: "# empty", args: autoApproved,
			at: always(fixture.JustBefore(http.MethodDelete, "configmaps/a")), says: "does not agree with the state", follow: goOn,
		},
		"a create with a generated name": {
			config: strings.Replace(kubernetesObject("kubernetes_config_map", ""), "name      =", "generate_name =", 1),
			at:     always(fixture.AtOnce), says: "may have made an object", follow: []string{"Then"},
			except: []string{"configmaps/a", ".name", ".id", ".uid"},
		},
		"a pending replacement beside a stop": {
			before: fixture.RenamedConfigMap("b", `"same"`, "") + fixture.ValueVariable,
			config: fixture.RenamedConfigMap("b", `"same"`, "") + fixture.ValueVariable +
				fixture.ConfigMap("c", `file("${each.key}.txt")`, `for_each = toset(["a"])`),
			args: []string{"-auto-approve", "-replace=kubernetes_config_map.b"},
			at:   always(func(k *harness.Cluster) { k.ExpireAt(stack.Write("/configmaps")) }),
			says: "-replace=kubernetes_config_map.b", follow: goOn,
		},
		"a pending Helm install": {
			config: harness.HelmRelease, providers: withHelm, args: autoApproved,
			at:   always(fixture.JustBefore(http.MethodPost, "configmaps/app")),
			says: "helm uninstall app --namespace test-", follow: []string{"To see", "If it is pending", "Then"},
			except: []string{"landed"},
		},
		"a pending Helm upgrade": {
			before: harness.HelmRelease, config: strings.Replace(harness.HelmRelease, `"old"`, `"new"`, 1), providers: withHelm,
			at:   always(fixture.JustBefore(http.MethodPatch, "configmaps/app")),
			says: "left its release pending", follow: []string{"To see", "If nobody is working on it", "Then"},
			except: []string{"landed", "sh.helm.release", "revision"},
		},
		"a Helm install that someone has finished since": {
			config: harness.HelmRelease, providers: withHelm, args: autoApproved,
			at:   always(fixture.JustBefore(http.MethodPost, "configmaps/app")),
			says: "helm status app",
			byHand: func(p fixture.Play) {
				p.RunAsPrinted("helm uninstall app --namespace " + p.K.Namespace +
					"; helm install app ./chart --set value=old --namespace " + p.K.Namespace).WantCode(0)
			},
			follow: []string{"If it is deployed", "Then"}, except: []string{"landed", "sh.helm.release", "revision", "description"},
		},
	}, func(t *testing.T, c stopCase) { c.test(t) })
}

func TestObjectThatNeverGetsReadyIsKeptByHand(t *testing.T) {
	t.Parallel()
	p, trial := stopCase{
		config: kubernetesObject("kubernetes_persistent_volume_claim_v1", `
spec {
  access_modes = ["ReadWriteOnce"]
  resources { requests = { storage = "1Gi" } }
}
timeouts { create = "3s" }`),
		at: always(afterCreating("persistentvolumeclaims/a")),
	}.setUp(t)
	p.Follow(fixture.Stops(trial, "not ready after 3s").Result, "To keep it", "Then")
	fixture.WantEqual(t, "writes", p.K.Landed(), map[string]int{"POST persistentvolumeclaims/a": 1})
	fixture.WantEqual(t, "the next plan", p.Pending(), nil)
}

// With a dead token, this provider reads the release as missing, so that the plan lacks its destroy.
func TestReleaseMissingFromADestroyStopsTheRetry(t *testing.T) {
	t.Parallel()
	p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes, stack.Helm3)
	p.Write("main.tf", fixture.ConfigMap("a", `"same"`, "")+strings.Replace(helm3Release, "  chart ",
		fixture.DependsOn("kubernetes_config_map.a")+"\n  chart ", 1))
	p.Deploy()
	trial := p.Applying(func(k *harness.Cluster) { k.ExpireAt(stack.Call(http.MethodGet, "/secrets")) })
	trial.Args = []string{"destroy", "-auto-approve"}
	run := fixture.Stops(trial, "helm_release.app", "wrongly called gone")
	p.Follow(run.Result, "To go on")
	fixture.WantEqual(t, "ConfigMaps", p.K.Names("configmaps"), nil)
}

// The old release is reported uninstalled, and one of the same name is in the state by then.
func TestReleaseThatMovesToAnotherClusterLeavesTheOldOne(t *testing.T) {
	t.Parallel()
	setUp := func() (fixture.Play, *harness.Cluster, harness.Trial) {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes, stack.Helm3)
		other := p.SecondCluster()
		p.Write("other.tf", fmt.Sprintf("provider \"helm\" {\nalias = \"other\"\nkubernetes = { config_path = %q }\n}", other.Kubeconfig()))
		p.Write("main.tf", helm3Release+fixture.ConfigMap("a", `"old"`, ""))
		p.Deploy()
		p.Write("main.tf", strings.Replace(helm3Release, `"app" {`, "\"moved\" {\nprovider = helm.other", 1)+fixture.ConfigMap("a", `"new"`, ""))
		return p, other, p.Applying(fixture.AtOnce, fixture.BySavedPlan(p.Scenario)...)
	}
	plain, _, trial := setUp()
	trial.Stuck()
	plain.Deploy()
	fixture.WantEqual(t, "what plain Terraform leaves on the old cluster", plain.K.Names("configmaps"), []string{"a", "app"})

	p, other, trial := setUp()
	trial.Mended().WantCode(0).WantApplies(2)
	fixture.WantEqual(t, "the old cluster", p.K.Names("configmaps"), []string{"a"})
	fixture.WantEqual(t, "the new cluster", other.Names("configmaps"), []string{"app"})
	fixture.WantEqual(t, "the state", p.State().Addresses(), []string{"helm_release.moved", "kubernetes_config_map.a"})
}

func TestTokenInTheArgumentsOfExecIsRenewed(t *testing.T) {
	t.Parallel()
	recovers(func() harness.Trial {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
		p.WriteScript("login", `echo '{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential",
  "status": {"token": "'"$1"'"}}'`)
		p.Write("providers.tf", strings.Replace(p.Read("providers.tf"), "token = data.local_sensitive_file.token.content", `exec {
  api_version = "client.authentication.k8s.io/v1beta1"
  command     = "./login"
  args        = [data.local_sensitive_file.token.content]
}`, 1))
		p.Write("main.tf", fixture.ConfigMap("a", `"same"`, ""))
		return p.Applying(fixture.AtOnce, fixture.BySavedPlan(p.Scenario)...)
	})
}

func TestTaintedAWSObjectsThatAreNeitherKeptNorReplaced(t *testing.T) {
	type create struct {
		config, request, says string
		follow                []string
	}
	fixture.InParallel(t, map[string]create{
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
		o := fixture.NewOnAWS(t, c.config)
		run := fixture.Stops(o.SavedTrial(o.After(c.request)), c.says)
		said := run.Messages()
		if strings.Index(said, "To keep it") > strings.Index(said, "to replace it") || strings.Contains(said, "set TFMEND_REFRESH_COMMAND") {
			t.Errorf("want keeping offered first, and no advice on what is set already\n%s", run)
		}
		fixture.Scenario{Project: o.Project, T: t}.Follow(run.Result, c.follow...)
		fixture.WantEqual(t, "the next plan", o.Pending(), nil)
		if c.request == "CreateLogGroup" {
			fixture.WantEqual(t, "the retention", string(o.State().Instances["aws_cloudwatch_log_group.it"].Attributes["retention_in_days"]), "7")
		}
	})
}
