//go:build unix

package relay

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

const dataToken = "data.local_sensitive_file.token.content"

// replaceIn edits a file of the project.
func replaceIn(p fixture.Play, name, old, replacement string) {
	p.T.Helper()
	text := p.Read(name)
	if !strings.Contains(text, old) {
		p.T.Fatalf("%s lacks %q", name, old)
	}
	p.Write(name, strings.ReplaceAll(text, old, replacement))
}

func TestRelayRenewsEachSourceOfAToken(t *testing.T) {
	fixture.InParallel(t, map[string]func(fixture.Play){
		"file":     func(p fixture.Play) { p.TokenFrom(fmt.Sprintf("file(%q)", p.K.TokenFile())) },
		"variable": func(p fixture.Play) { p.TokenFrom("var.token"); p.TokenInVariable() },
		"KUBE_TOKEN": func(p fixture.Play) {
			p.TokenFrom("null")
			p.Setenv("KUBE_TOKEN", p.K.Token())
			p.Setenv("TFMEND_REFRESH_COMMAND", fmt.Sprintf(`echo "KUBE_TOKEN=$(cat '%s')"`, p.K.TokenFile()))
		},
		"beside-exec": func(p fixture.Play) {
			replaceIn(p, "providers.tf", dataToken, dataToken+`
exec {
  api_version = "client.authentication.k8s.io/v1beta1"
  command     = "false"
}`)
		},
		// The cluster does not exist when the plan is made, so its token is read during the apply.
		"deferred": func(p fixture.Play) {
			replaceIn(p, "providers.tf", fmt.Sprintf("%q", p.K.URL), "terraform_data.cluster.output.host")
			replaceIn(p, "providers.tf", fmt.Sprintf("%q", p.K.TokenFile()), "terraform_data.cluster.output.tokens")
			replaceIn(p, "providers.tf", fmt.Sprintf("%q", p.K.CA), "terraform_data.cluster.output.ca")
			p.Write("cluster.tf", fmt.Sprintf(`resource "terraform_data" "cluster" { input = { host = %q, ca = %q, tokens = %q } }`,
				p.K.URL, p.K.CA, p.K.TokenFile()))
		},
		"child-module": func(p fixture.Play) {
			for _, name := range []string{"providers.tf", "main.tf"} {
				p.Write("child/"+name, p.Read(name))
				p.Remove(name)
			}
			p.Write("main.tf", `module "child" { source = "./child" }`)
			p.Init()
		},
	}, func(t *testing.T, source func(fixture.Play)) {
		setUp := func() (fixture.Play, harness.Trial) {
			p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
			p.Write("main.tf", fixture.ConfigMap("a", `"new"`, ""))
			source(p)
			return p, p.Applying(fixture.JustAfter(http.MethodPost, "configmaps/a"), fixture.BySavedPlan(p.Scenario)...)
		}
		_, trial := setUp()
		trial.Stuck()

		p, trial := setUp()
		// The first request with the new token finds whatever the renewal has written.
		old, written := p.K.Token(), []string{"no renewal"}
		p.K.Before(stack.Nth(1, func(r stack.Request) bool { return r.Token != old }), func() {
			written = fixture.FilesHolding(t, p.K.Token(), p.Dir, p.BackupDir, p.Home, p.Getenv("TMPDIR"))
		})
		p.Setenv("TFMEND_LOG", "trace")
		fixture.WantLanded(t, renews(t, trial), "POST configmaps/a")
		fixture.WantEqual(t, "files with the new token", written, nil)
		fixture.WantEqual(t, "the state", p.State().Instances["kubernetes_config_map.a"].Tainted(), false)
	})
}

// The password is new each time, as a lease's token is.
func TestRelayKeepsAnEphemeralTokenOpenWhileItIsUsed(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes, stack.Random)
	p.TokenFrom(`"lease-${ephemeral.random_password.token.result}"`)
	p.Write("main.tf", `ephemeral "random_password" "token" {
  length  = 20
  special = false
}`+fixture.ConfigMap("a", `"new"`, ""))
	revoked := ""
	p.K.AlsoAccept(func(token string) bool {
		if revoked == "" {
			revoked = token
			return true
		}
		return token != revoked
	})
	open := false
	p.K.Before(stack.Nth(2, stack.On(http.MethodGet, "configmaps/a")), func() {
		time.Sleep(time.Second) // a plan that was not held would end meanwhile
		open = p.Run(p.Command("pgrep", "-f", "--", "-chdir="+p.Dir+" plan")).Code == 0
	})
	trial := p.Applying(func(*harness.Cluster) {})
	trial.Args = []string{"-chdir=" + p.Dir, "apply", "-auto-approve"}
	trial.Launch = func(program string) harness.Result {
		return p.StartUnattended(p.Command(program, trial.Args...)).Wait()
	}
	fixture.WantLanded(t, renews(t, trial), "POST configmaps/a")
	fixture.WantEqual(t, "the second Terraform was still running", open, true)
}

// aliasBlock is a second block of the kubernetes provider, with a ConfigMap of its own.
func aliasBlock(k *harness.Cluster, token string) string {
	return fmt.Sprintf(`
provider "kubernetes" {
  alias                  = "other"
  host                   = %q
  cluster_ca_certificate = %q
  token                  = %s
}
`, k.URL, k.CA, token) + fixture.ConfigMap("other", `"new"`, "provider = kubernetes.other")
}

func TestRelayRenewsForTheOneOfTwoClustersThatExpires(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
	other := p.SecondCluster()
	p.Write("main.tf", fixture.ConfigMap("a", `"new"`, "")+aliasBlock(other, "data.local_sensitive_file.other.content")+
		fmt.Sprintf(`data "local_sensitive_file" "other" { filename = %q }`, other.TokenFile()))
	first, second := p.K.Token(), other.Token()
	other.ExpireAfter(stack.On(http.MethodPost, "configmaps/other"))
	renews(t, p.Applying(func(*harness.Cluster) {}, "-auto-approve"))

	tokens := func(k *harness.Cluster) (sent []string) {
		for _, r := range k.Requests(stack.Any) {
			sent = append(sent, r.Token)
		}
		return slices.Compact(sent)
	}
	fixture.WantEqual(t, "tokens sent to the first cluster", tokens(p.K), []string{first})
	fixture.WantEqual(t, "tokens sent to the second", tokens(other), []string{second, other.Token()})
	fixture.WantEqual(t, "ConfigMaps", [][]string{p.K.Names("configmaps"), other.Names("configmaps")}, [][]string{{"a"}, {"other"}})
}

// The first cluster holds the second one's token, as the host of a virtual cluster does.
func TestRelayRenewsATokenThatIsReadThroughAnotherBlock(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
	other := p.SecondCluster()
	fixture.HandMade(p.K, "token", other.Token())
	p.Write("main.tf", aliasBlock(other, "data.kubernetes_config_map.token.data.value")+`
data "kubernetes_config_map" "token" {
  metadata {
    name      = "token"
    namespace = local.namespace
  }
}`)
	other.Before(stack.Nth(1, stack.On(http.MethodPost, "configmaps/other")), func() {
		other.Expire()
		p.Edit("token", other.Token())
	})
	renews(t, p.Applying(func(*harness.Cluster) {}, "-auto-approve"))
	fixture.WantEqual(t, "the value", other.Value("other"), "new")
}

func TestRelayRenewsUnderTerragrunt(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
	p.Write("main.tf", `variable "value" {}`+fixture.ConfigMap("a", "var.value", ""))
	p.Write("terragrunt.hcl", `inputs = { value = "from terragrunt" }`)
	for name, value := range map[string]string{
		"TF_CLI_ARGS_init": "-lockfile=readonly", "TG_TF_PATH": harness.Tfmend(t), "TG_NON_INTERACTIVE": "true",
		"TG_TELEMETRY_TRACE_EXPORTER": "none", "TG_TELEMETRY_METRIC_EXPORTER": "none", "TG_NO_COLOR": "true",
	} {
		p.Setenv(name, value)
	}
	p.K.ExpireAfter(stack.On(http.MethodPost, "configmaps/a"))
	p.Run(p.Command(harness.Path(t, stack.Terragrunt), "apply", "-auto-approve")).
		WantCode(0).WantApplies(1).WantOutput(fixture.TokenRenewed)
	fixture.WantEqual(t, "the value", p.K.Value("a"), "from terragrunt")
}

// ageEKSToken puts a token that ends at a given time in place of the one in the saved plan.
func ageEKSToken(p fixture.Play, end time.Time) (token string) {
	p.T.Helper()
	token = stack.EKSToken(end)
	saved, err := zip.OpenReader(p.Path("saved"))
	if err != nil {
		p.T.Fatal(err)
	}
	defer saved.Close()
	var edited bytes.Buffer
	archive := zip.NewWriter(&edited)
	for _, member := range saved.File {
		from, _ := member.Open()
		text, _ := io.ReadAll(from)
		to, _ := archive.Create(member.Name)
		if member.Name == "tfstate" {
			text = regexp.MustCompile(`k8s-aws-v1\.[\w-]+`).ReplaceAll(text, []byte(token))
		}
		_, _ = to.Write(text) // the apply refuses a damaged plan
	}
	_ = archive.Close()
	p.Write("saved", edited.String())
	return token
}

func TestRelayRenewsAnEKSTokenBeforeItsEnd(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
	p.ConnectAWS(p.AWS(), stack.AWS)
	p.TokenFrom("data.aws_eks_cluster_auth.this.token")
	p.Write("main.tf", `data "aws_eks_cluster_auth" "this" { name = "this" }`+
		fixture.ConfigMap("a", `"new"`, "")+fixture.ConfigMap("b", `"new"`, fixture.DependsOn("kubernetes_config_map.a")))
	p.K.AlsoAccept(func(token string) bool { return strings.HasPrefix(token, "k8s-aws-v1.") })
	p.SavePlan()
	end := time.Now().Add(20 * time.Second)
	old := ageEKSToken(p, end)
	isNew := func(r stack.Request) bool { return r.Token != old }

	// The first create lasts until the token is nearly over. Its read-back then waits for the renewal.
	p.K.Before(stack.On(http.MethodPost, "configmaps/a"), func() { time.Sleep(time.Until(end) - 200*time.Millisecond) })
	p.K.Before(stack.On(http.MethodGet, "configmaps/a"), func() {
		for limit := time.Now().Add(time.Minute); len(p.K.Requests(isNew)) == 0 && time.Now().Before(limit); {
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(500 * time.Millisecond)
	})
	p.Tfmend("apply", "saved").WantCode(0).WantApplies(1).WantHidden("k8s-aws-v1.").
		WantMessage(`the token of provider "kubernetes" was about to expire; renewed it (token-relay)`)
	fixture.WantEqual(t, "refusals", len(p.K.Requests(stack.Expired)), 0)
	fixture.WantEqual(t, "the second create has a new token", isNew(p.K.Requests(stack.On(http.MethodPost, "configmaps/b"))[0]), true)
}
