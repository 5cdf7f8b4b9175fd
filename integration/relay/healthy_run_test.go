//go:build unix

package relay

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// seesRelay adds a provisioner that notes whether Terraform ran under the relay.
const seesRelay = `
resource "terraform_data" "probe" {
  provisioner "local-exec" {
    command = "printf %s \"$TF_REATTACH_PROVIDERS\" >reattach"
  }
}
`

func wasRelayed(p fixture.Play) bool { return p.Exists("reattach") && p.Read("reattach") != "" }

var elapsed = regexp.MustCompile(`.*Still \w+ing\.\.\..*\n|after \d+s|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// wantSameAsPlain applies with plain Terraform and then, from the same start, with tfmend.
func wantSameAsPlain(p fixture.Play, code int, args ...string) harness.Result {
	p.T.Helper()
	args = append([]string{"apply", "-auto-approve", "-parallelism=1"}, args...)
	want := p.Terraform(args...).WantCode(code)
	for _, name := range p.K.Names("configmaps") {
		p.K.Delete("configmaps", name)
	}
	p.Remove("terraform.tfstate")
	got := p.Tfmend(args...).WantCode(code)
	fixture.WantEqual(p.T, "stdout", elapsed.ReplaceAllString(got.Stdout, ""), elapsed.ReplaceAllString(want.Stdout, ""))
	fixture.WantEqual(p.T, "stderr", got.Stderr, want.Stderr)
	return got
}

func providerDir(p fixture.Play, provider stack.Provider) string {
	_, dir, err := provider.Locate()
	if err != nil {
		p.T.Fatal(err)
	}
	return p.Path(filepath.Join(".terraform", "providers", dir))
}

func TestRelayedRunPrintsWhatTerraformPrints(t *testing.T) {
	type run struct {
		code    int
		relayed bool
		setUp   func(fixture.Play)
	}
	withCA := func(p fixture.Play, replacement string) {
		replaceIn(p, "providers.tf", fmt.Sprintf("cluster_ca_certificate = %q", p.K.CA), replacement)
	}
	fixture.InParallel(t, fixture.QuickCases(t, []string{"healthy", "forbidden", "unknown-authority", "kubeconfig", "wrong-checksum", "dev-overrides"}, map[string]run{
		"healthy":            {0, true, func(fixture.Play) {}},
		"checksums":          {0, true, func(p fixture.Play) { p.Terraform("init").WantCode(0) }},
		"forbidden":          {1, true, func(p fixture.Play) { p.K.Fail(stack.Write(""), http.StatusForbidden) }},
		"connection-dropped": {1, true, func(p fixture.Play) { p.K.Refuse(stack.Write("")) }},
		"connection-refused": {1, true, func(p fixture.Play) { p.K.Close() }},
		"unknown-authority":  {1, true, func(p fixture.Play) { withCA(p, "") }},
		"insecure": {0, true, func(p fixture.Play) {
			withCA(p, "insecure = local.insecure")
			p.Write("insecure.tf", "locals { insecure = true }")
		}},
		"ca-in-environment": {0, false, func(p fixture.Play) { withCA(p, ""); p.Setenv("KUBE_CLUSTER_CA_CERT_DATA", p.K.CA) }},
		"kubeconfig":        {0, false, func(p fixture.Play) { withCA(p, fmt.Sprintf("config_path = %q", p.K.Kubeconfig())) }},
		"wrong-checksum": {1, false, func(p fixture.Play) {
			replaceIn(p, ".terraform.lock.hcl", `constraints = "2.38.0"`, `hashes = ["h1:`+strings.Repeat("A", 43)+`="]`)
		}},
		"unmet-constraint": {1, false, func(p fixture.Play) { replaceIn(p, "versions.tf", `"2.38.0"`, `"~> 1"`) }},
		"dev-overrides": {0, false, func(p fixture.Play) {
			replaceIn(p, p.Getenv("TF_CLI_CONFIG_FILE"), "provider_installation {", fmt.Sprintf(
				"provider_installation {\n  dev_overrides {\n    \"hashicorp/kubernetes\" = %q\n  }", providerDir(p, stack.Kubernetes)))
		}},
		"dev-overrides-in-a-comment": {0, true, func(p fixture.Play) {
			replaceIn(p, p.Getenv("TF_CLI_CONFIG_FILE"), "provider_installation {",
				"provider_installation {\r\n  # dev_overrides { \"hashicorp/kubernetes\" = \"/nowhere\" }")
		}},
	}), func(t *testing.T, c run) {
		p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
		p.Write("main.tf", seesRelay+fixture.ConfigMap("a", `"new"`, fixture.DependsOn("terraform_data.probe")))
		c.setUp(p)
		got := wantSameAsPlain(p, c.code)
		fixture.WantEqual(t, "tfmend started the provider", wasRelayed(p), c.relayed)
		fixture.WantEqual(t, "Terraform's calls", len(got.Calls), 1)
	})
}

// A broken metrics server answers 401 to a good token.
func TestRelayPassesOnA401ThatIsNotTheTokens(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Helm) // which asks each API group what it offers
	p.Write("main.tf", harness.HelmRelease)
	p.K.Fail(stack.Call(http.MethodGet, "/apis/autoscaling/"), http.StatusUnauthorized)
	run := p.Tfmend("apply", "-auto-approve").WantCode(0).WantSilence()
	fixture.WantEqual(t, "Terraform's calls", len(run.Calls), 1)
	fixture.WantEqual(t, "some were refused", len(p.K.Requests(func(r stack.Request) bool { return r.Status == 401 })) > 0, true)
	fixture.WantEqual(t, "the release", p.K.HelmValue(), "old")
}

func TestRelayedProviderStillLogs(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
	p.Write("main.tf", fixture.ConfigMap("a", `"new"`, ""))
	p.Setenv("TF_LOG", "debug")
	p.Setenv("TF_LOG_PATH", "terraform.log")
	renews(t, p.Applying(fixture.JustBefore(http.MethodPost, "configmaps/a"), "-auto-approve"))
	log := p.Read("terraform.log")
	if !regexp.MustCompile(`(?m)^\S+ \[DEBUG\] provider.terraform-provider-kubernetes_v2.38.0: .*Creating new config map`).MatchString(log) ||
		strings.Contains(log, "[TRACE] provider.") || strings.Contains(log, p.K.Token()) {
		t.Errorf("want the provider's lines at that level, and no token:\n%s", log)
	}
}

// duringCreate starts an apply, and calls do while the server holds a create that it has carried out.
func duringCreate(p fixture.Play, do func(harness.Unattended)) harness.Result {
	p.T.Helper()
	p.Write("main.tf", fixture.ConfigMap("a", `"new"`, "")+fixture.ConfigMap("b", `"new"`, fixture.DependsOn("kubernetes_config_map.a")))
	arrived, done := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(done) })
	defer release()
	p.K.After(stack.Nth(1, stack.On(http.MethodPost, "configmaps/a")), func() { close(arrived); <-done })
	apply := p.StartUnattended(p.TfmendCommand("apply", "-auto-approve"))
	select {
	case <-arrived:
	case <-time.After(time.Minute):
		p.T.Fatalf("no create came\n%s", apply.Wait())
	}
	do(apply)
	release()
	result := apply.Wait()
	left, _ := filepath.Glob(filepath.Join(p.Getenv("TMPDIR"), "tfmend*"))
	fixture.WantEqual(p.T, "temporary files", left, nil)
	return result
}

// The kubernetes provider finishes a request that is on its way, so the create must reach the state.
func TestRelayedCreateIsStoredAfterASignal(t *testing.T) {
	fixture.InParallel(t, map[string]func(*harness.Process){
		"ctrl-c":         func(p *harness.Process) { p.SignalGroup(syscall.SIGINT) },
		"kill-to-tfmend": func(p *harness.Process) { p.Kill(false) },
	}, func(t *testing.T, signal func(*harness.Process)) {
		p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes, stack.Kubectl)
		duringCreate(p, func(apply harness.Unattended) {
			signal(apply.Process)
			apply.Await("Gracefully shutting down")
		})
		fixture.WantEqual(t, "ConfigMaps", p.K.Names("configmaps"), []string{"a"})
		fixture.WantEqual(t, "the state", p.State().Addresses(), []string{"kubernetes_config_map.a"})
	})
}

func TestCrashOfARelayedProviderIsShown(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
	// The package is a script that runs the real provider, and crashes it when told to.
	dir := providerDir(p, stack.Kubernetes)
	binary, _ := filepath.Glob(filepath.Join(must(filepath.EvalSymlinks(dir)), "*"))
	p.Remove(dir)
	p.WriteScript(filepath.Join(dir, "terraform-provider-kubernetes_v2.38.0"), fmt.Sprintf(
		"echo $$ >>pids\n(until [ -e crash ] || ! kill -0 $$; do sleep 0.1; done 2>/dev/null\n"+
			"[ -e crash ] && echo 'panic: on purpose' >&2 && kill -9 $$ && touch crashed) >/dev/null &\nexec '%s'", binary[0]))
	duringCreate(p, func(apply harness.Unattended) {
		p.Write("crash", "")
		apply.Await("Plugin did not respond")
	}).WantCode(1).WantOutput("Stack trace from the terraform-provider-kubernetes_v2.38.0 plugin:", "panic: on purpose")
}

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func TestNestedTerraformDoesNotGetTheRelayedProvider(t *testing.T) {
	plain := func(t *testing.T) string { return harness.Path(t, stack.Terraform) }
	type nested struct {
		command func(*testing.T) string
		onPath  func(*testing.T) string
		code    int
	}
	byName := func(*testing.T) string { return "terraform" }
	fixture.InParallel(t, map[string]nested{
		"tfmend":                {byName, fixture.LinkAsTerraform, 0},
		"terraform-on-the-path": {byName, plain, 0},
		"terraform-by-its-path": {plain, fixture.LinkAsTerraform, 1},
	}, func(t *testing.T, c nested) {
		inner := fixture.Relayed(t, fixture.Usual, stack.OldKubernetes)
		inner.Write("main.tf", fixture.ConfigMap("inner", `"new"`, ""))
		p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
		p.Setenv("PATH", filepath.Dir(c.onPath(t))+":"+os.Getenv("PATH"))
		p.Write("main.tf", fixture.ConfigMap("a", `"new"`, "")+fmt.Sprintf(`
resource "terraform_data" "nested" {
  provisioner "local-exec" {
    command = "'%s' -chdir='%s' apply -auto-approve -no-color"
  }
}`, c.command(t), inner.Dir))
		run := p.Tfmend("apply", "-auto-approve").WantCode(c.code)
		if c.code != 0 {
			run.WantOutput("TFMEND_SKIP=token-relay")
			fixture.WantEqual(t, "the inner ConfigMaps", inner.K.Names("configmaps"), nil)
			return
		}
		// Only the newer provider stores an identity.
		fixture.WantEqual(t, "the inner identity", len(inner.State().Instances["kubernetes_config_map.inner"].Identity), 0)
		fixture.WantEqual(t, "the inner value", inner.K.Value("inner"), "new")
	})
}

func TestNoRelayStartsWithoutItsProviders(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.Require(stack.Local)
	// The provisioner's grandparent is tfmend, whose children are Terraform and the guard beside it.
	p.Write("main.tf", `
resource "terraform_data" "probe" {
  provisioner "local-exec" {
    command = "pgrep -P $(ps -o ppid= -p $PPID) >children"
  }
}`)
	p.Tfmend("apply", "-auto-approve").WantCode(0)
	fixture.WantEqual(t, "tfmend's children", len(strings.Fields(p.Read("children"))), 2)
}
