package trace

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tfmend/internal/addr"
	"tfmend/wrapper/internal/config"

	"github.com/google/go-cmp/cmp"
)

// load writes a configuration in which each directory is the module of that key.
func load(t *testing.T, files map[string]string) *Config {
	t.Helper()
	type record struct{ Key, Dir string }
	records := []record{{"gone", "no/such/directory"}}
	for name := range files {
		if dir := filepath.Dir(name); dir != "." {
			records = append(records, record{dir, dir})
		}
	}
	manifest, _ := json.Marshal(map[string][]record{"Modules": records})
	files["data/modules/modules.json"] = string(manifest)
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	sources, err := config.Dir{Root: root, Data: filepath.Join(root, "data")}.Sources()
	if err != nil {
		t.Fatal(err)
	}
	c, err := Load(sources)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantSet(t *testing.T, what string, got Set, want string) {
	t.Helper()
	var written []string
	for _, a := range got {
		var parts []string
		for _, p := range a {
			parts = append(parts, strings.ReplaceAll(p.name+"["+p.key+"]", "["+anyKey+"]", ""))
		}
		written = append(written, strings.Join(parts, "."))
	}
	slices.Sort(written)
	if diff := cmp.Diff(want, strings.Join(slices.Compact(written), " ")); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

const (
	eksModule = `
variable "subnet" {}
resource "x_cluster" "c" { subnet = var.subnet }
resource "x_nodes" "n" { cluster = x_cluster.c.name }
output "host" { value = try(x_cluster.c.endpoint, null) }
output "nodes" { value = x_nodes.n.id }
`
	surroundings = `
variable "which" {}
resource "x_subnet" "s" {}
resource "x_cluster" "a" { subnet = x_subnet.s.id }
resource "x_cluster" "b" { count = 2 }
resource "x_token" "t" {}
module "eks" {
  for_each = toset(["blue", "green"])
  subnet   = x_subnet.s.id
}
locals {
  green = "green"
  both  = { a = { host = x_cluster.a.endpoint }, "b" = { host = x_cluster.b[1].endpoint } }
}
data "x_cluster" "byvalue" { name = x_cluster.b[0].name }
data "x_cluster" "waiting" { depends_on = [module.eks] }
data "x_cluster" "each" {
  for_each = toset(["blue", "green"])
  name     = module.eks[each.key].host
}
ephemeral "x_auth" "e" { name = x_cluster.a.name }
resource "local_file" "config" { content = "server: ${x_cluster.a.endpoint}" }
resource "terraform_data" "gate" { input = { host = x_cluster.a.endpoint, own = var.which } }
`
)

func TestFollowsSettings(t *testing.T) {
	for _, c := range []struct{ settings, behind, origin string }{
		{`host = var.which`, "", ""},
		{`host = "https://${x_cluster.a.endpoint}"`, "x_cluster.a", "x_cluster.a"},
		{`token = x_token.t.value`, "x_token.t", ""},
		{`token = ephemeral.x_auth.e.token`, "x_cluster.a", ""},
		{"exec {\n args = [x_cluster.a.name]\n}", "x_cluster.a", ""},
		{`host = local.both.b.host`, "x_cluster.b[1]", "x_cluster.b[1]"},
		{`host = local.both[var.which].host`, "x_cluster.a x_cluster.b[1]", "x_cluster.a x_cluster.b[1]"},
		{`host = one(x_cluster.b[*].endpoint)`, "x_cluster.b", "x_cluster.b"},
		{`host = module.eks["blue"].host`, "module.eks[blue].x_cluster.c", "module.eks[blue].x_cluster.c"},
		{`host = module.eks[local.green].host`, "module.eks[green].x_cluster.c", "module.eks[green].x_cluster.c"},
		{`host = module.eks[var.which].host`, "module.eks.x_cluster.c", "module.eks.x_cluster.c"},
		{`host = data.x_cluster.byvalue.endpoint`, "x_cluster.b", "x_cluster.b[0]"},
		{`host = data.x_cluster.each["blue"].endpoint`, "module.eks.x_cluster.c", "module.eks[blue].x_cluster.c"},
		{`host = data.x_cluster.waiting.endpoint`, "module.eks.x_cluster.c module.eks.x_nodes.n x_subnet.s", ""},
		{`config_path = local_file.config.filename`, "local_file.config", "x_cluster.a"},
		{`host = terraform_data.gate.output.host`, "terraform_data.gate", "terraform_data.gate x_cluster.a"},
		{`host = terraform_data.gate.output.own`, "terraform_data.gate", "terraform_data.gate"},
		{"kubernetes {\n host = x_cluster.a.endpoint\n token = x_token.t.value\n}", "x_cluster.a x_token.t", "x_cluster.a"},
		{"kubernetes = { host = x_cluster.a.endpoint, token = x_token.t.value }", "x_cluster.a x_token.t", "x_cluster.a"},
		{"kubernetes = local.both.a", "x_cluster.a", "x_cluster.a"},
		{"dynamic \"kubernetes\" {\n for_each = [1]\n content {\n host = x_cluster.a.endpoint\n}\n}", "x_cluster.a", "x_cluster.a"},
	} {
		plain := surroundings + "provider \"helm\" {\n" + c.settings + "\n}\n"
		windows := "\ufeff# host = x_cluster.b[0].endpoint\r\n" + strings.ReplaceAll(plain, "\n", " // x_token.t\r\n")
		for _, text := range []string{plain, windows} {
			conf := load(t, map[string]string{"main.tf": text, "eks/main.tf": eksModule})
			behind, _ := ProviderDependencies(conf, addr.Provider{Type: "helm"})
			wantSet(t, "behind "+c.settings, behind, c.behind)
			origin, _ := ClusterSources(conf, addr.Provider{Type: "helm"})
			wantSet(t, "the origin of "+c.settings, origin, c.origin)
		}
	}
}

func TestFollowsAModulesProviderToItsCaller(t *testing.T) {
	c := load(t, map[string]string{
		"main.tf": `
resource "x_cluster" "a" {}
resource "x_gate" "g" {}
module "apps" {
  access     = { name = x_cluster.a.name }
  depends_on = [x_gate.g]
}`,
		"apps/main.tf": `
variable "access" {}
data "x_cluster" "d" { name = var.access.name }
provider "kubectl" { host = data.x_cluster.d.endpoint }`,
	})
	behind, data := ProviderDependencies(c, addr.Provider{Module: "module.apps", Type: "kubectl"})
	wantSet(t, "resources", behind, "x_cluster.a x_gate.g")
	wantSet(t, "data sources", data, "module.apps.data.x_cluster.d")
}

func TestReadsJSONAndOverrides(t *testing.T) {
	c := load(t, map[string]string{
		"main.tf.json": `{
"resource": {"x_cluster": {"a": {}, "b": {}}, "x_gate": {"g": {}},
  "helm_release": {"r": {"provider": "helm.blue", "lifecycle": {"replace_triggered_by": ["x_cluster.a.id"]}}}},
"data": {"x_auth": {"t": {"depends_on": ["x_gate.g"]}}},
"locals": {"host": "${x_cluster.a.endpoint}"},
"provider": {"helm": [{"alias": "blue", "kubernetes": {"host": "https://${local.host}", "token": "${data.x_auth.t.token}"}}]}}`,
		"a_override.tf": `locals { host = x_cluster.b.endpoint }`,
		".hidden.tf":    `not HCL`,
	})
	p, _ := c.ProviderOf("helm_release.r")
	behind, _ := ProviderDependencies(c, p)
	wantSet(t, "behind", behind, "x_cluster.b x_gate.g")
	origin, _ := ClusterSources(c, p)
	wantSet(t, "the origin", origin, "x_cluster.b")
	wantSet(t, "the trigger", Triggers(c, "helm_release.r")[0].On, "x_cluster.a")
}

func TestFindsAResourcesProvider(t *testing.T) {
	const workload = `resource "kubernetes_secret" "s" {}`
	c := load(t, map[string]string{
		"main.tf": `
terraform {
  required_providers { k8s = { source = "hashicorp/kubernetes" } }
}
provider "k8s" { host = "a" }
provider "k8s" {
  alias = "blue"
  host  = "b"
}
data "kubernetes_secret" "s" { provider = k8s.blue }
module "plain" {}
module "own" {}
module "passed" { providers = { kubernetes = k8s.blue } }`,
		"plain/main.tf":        workload + "\nprovider \"kubernetes\" {}",
		"own/main.tf":          workload + "\nprovider \"kubernetes\" { host = \"c\" }",
		"passed/main.tf":       `module "inner" {}`,
		"passed.inner/main.tf": workload,
	})
	for address, want := range map[string]string{
		`data.kubernetes_secret.s`:                                   "provider.kubernetes.blue",
		`module.plain.kubernetes_secret.s[0]`:                        "provider.kubernetes",
		`module.own.kubernetes_secret.s`:                             "module.own.provider.kubernetes",
		`module.passed["a.b\"]"].module.inner.kubernetes_secret.s`:   "provider.kubernetes.blue",
		`module.gone.kubernetes_secret.s`:                            "provider",
		`module.own.provider["example.com/hashicorp/kubectl"].green`: "module.own.provider.kubectl.green",
	} {
		p, found := c.ProviderOf(address)
		if !found {
			p, _, _ = addr.ParseProvider(address)
		}
		if p.String() != want {
			t.Errorf("the provider of %s is %s, want %s", address, p, want)
		}
	}
}

func TestTriggersTakeTheInstancesKey(t *testing.T) {
	c := load(t, map[string]string{"main.tf": `
resource "x_cluster" "c" { count = 2 }
resource "x_hook" "h" {
  count = 2
  lifecycle { replace_triggered_by = [x_cluster.c[count.index].network[0].id] }
}`})
	got := Triggers(c, "x_hook.h[1]")
	if len(got) != 1 || !got[0].On.Has("x_cluster.c[1]") || got[0].On.Has("x_cluster.c[0]") || strings.Join(got[0].Path, ".") != "network.0.id" {
		t.Errorf("got %q", got)
	}
}

func TestCircularReferencesEnd(t *testing.T) {
	c := load(t, map[string]string{"main.tf": `
locals { a = local.a.more }
resource "terraform_data" "d" { input = terraform_data.d.output }
provider "helm" { host = "${local.a}${terraform_data.d.output}" }`})
	origin, _ := ClusterSources(c, addr.Provider{Type: "helm"})
	wantSet(t, "the origin", origin, "terraform_data.d")
}
