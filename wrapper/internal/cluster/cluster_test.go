package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"tfmend/internal/statetest"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/trace"
)

func configOf(t *testing.T, text string) *trace.Config {
	t.Helper()
	conf, err := trace.Load(config.Sources{"": {"main.tf": []byte(text)}})
	if err != nil {
		t.Fatal(err)
	}
	return conf
}

func TestOnlyACertainClusterIsDrained(t *testing.T) {
	const resources = `
resource "x_cluster" "a" {}
resource "x_cluster" "b" {}
resource "x_nodes" "n" {}
resource "x_address" "ip" {}
resource "local_file" "config" { content = x_cluster.a.config }
resource "terraform_data" "wait" {}
resource "terraform_data" "made" {}
resource "terraform_data" "pooled" { input = merge(var.site, { pool = terraform_data.wait.id, ip = x_address.ip.id }) }
resource "terraform_data" "relay" { input = terraform_data.made.output }
resource "terraform_data" "unread" { triggers_replace = terraform_data.wait.id }
resource "kubernetes_secret" "s" {}
data "local_file" "fetched" { depends_on = [x_nodes.n] }
data "x_auth" "t" { name = x_cluster.a.name }
data "x_cluster" "named" { depends_on = [x_cluster.a, x_cluster.b, x_nodes.n, terraform_data.wait] }
data "x_cluster" "gated" { name = terraform_data.wait.output }
data "local_file" "written" { depends_on = [terraform_data.made, terraform_data.wait] }
`
	instances := objects(t, []instance{
		{Address: "x_cluster.a", Attributes: `{"id": "a"}`}, {Address: "x_cluster.b", Attributes: `{"id": "b"}`},
		{Address: "x_nodes.n"}, {Address: "x_address.ip"}, {Address: "local_file.config"}, {Address: "terraform_data.wait"},
		{Address: "terraform_data.made", Attributes: `{"input": "https://made:6443"}`},
		{Address: "data.local_file.written", Attributes: `{"content": "server: https://made:6443\n"}`},
		{Address: "data.x_cluster.named", Attributes: `{"id": "a"}`}, {Address: "data.x_cluster.gated"}, {Address: "data.x_auth.t"},
		{Address: "terraform_data.pooled", Attributes: `{"input": "https://pooled"}`}, {Address: "terraform_data.unread"},
		{Address: "terraform_data.relay", Attributes: `{"input": "https://made:6443"}`, Dependencies: []string{"terraform_data.made"}},
		{Address: "kubernetes_secret.s"},
		{Address: "kubernetes_secret.removed", Provider: `provider["example.com/hashicorp/kubernetes"]`},
	})
	const drained, kept, doubt = "[kubernetes_secret.removed kubernetes_secret.s] []", "[] []", "doubt"
	for _, c := range []struct {
		settings, replaced, want string
		answered                 bool
	}{
		{settings: "host = x_cluster.a.endpoint", replaced: "x_cluster.a", want: drained},
		{settings: "host = x_cluster.a.endpoint", replaced: "x_cluster.b", want: kept},
		{settings: "host = x_cluster.a.endpoint\ntoken = data.x_auth.t.token", replaced: "x_cluster.a",
			want: "[kubernetes_secret.removed kubernetes_secret.s] [data.x_auth.t]"},
		{settings: "config_path = local_file.config.filename", replaced: "local_file.config", want: kept},
		{settings: "config_path = local_file.config.filename", replaced: "x_cluster.a", want: drained},
		{settings: "host = x_address.ip.name\ncluster_ca_certificate = x_cluster.a.ca", replaced: "x_address.ip", want: kept},
		{settings: "host = x_address.ip.name", replaced: "x_address.ip", want: doubt},
		{settings: "host = var.a ? x_cluster.a.endpoint : x_cluster.b.endpoint", replaced: "x_cluster.a", want: doubt},
		{settings: "host = var.a ? x_cluster.a.endpoint : var.host", replaced: "x_cluster.a", answered: true, want: doubt},
		{settings: "host = data.x_cluster.named.endpoint", replaced: "x_cluster.a", want: drained},
		{settings: "host = data.x_cluster.named.endpoint", replaced: "x_cluster.b", want: kept},
		{settings: "host = data.x_cluster.named.endpoint", replaced: "x_nodes.n", want: kept},
		{settings: "host = data.x_cluster.named.endpoint", replaced: "terraform_data.wait", want: kept},
		{settings: "host = data.x_cluster.gated.endpoint", replaced: "terraform_data.wait", want: doubt},
		{settings: "host = data.local_file.written.content", replaced: "terraform_data.made", want: drained},
		{settings: "host = data.local_file.written.content", replaced: "terraform_data.wait", want: kept},
		{settings: "host = terraform_data.pooled.output.host", replaced: "terraform_data.pooled", want: drained},
		{settings: "host = terraform_data.pooled.output.host", replaced: "terraform_data.wait", want: kept},
		{settings: "host = terraform_data.pooled.output.host", replaced: "x_address.ip", want: doubt},
		{settings: "host = terraform_data.relay.output", replaced: "terraform_data.made", want: drained},
		{settings: "host = terraform_data.relay.output", replaced: "terraform_data.relay", want: kept},
		{settings: "host = terraform_data.unread.id", replaced: "terraform_data.unread", want: doubt},
		{settings: "host = data.local_file.fetched.content", replaced: "x_nodes.n", want: doubt},
	} {
		s := survey{
			config:    configOf(t, resources+"provider \"kubernetes\" {\n"+c.settings+"\n}\n"),
			instances: instances, changes: []tfplan.Change{{Address: c.replaced, Action: tfplan.Replace}},
		}
		if !c.answered {
			s.failing = s.providers()
		}
		d, err := findDrain(&s)
		got := fmt.Sprint(d.addresses(), d.tokens)
		if err != nil {
			got = doubt
		}
		if got != c.want {
			t.Errorf("with %q, replacing %s gives %s, want %s", c.settings, c.replaced, got, c.want)
		}
	}
}

func TestDrainListsWhatHoldsData(t *testing.T) {
	got := strings.Join(drain{workloads: objects(t, []instance{
		{Address: "kubernetes_namespace_v1.a", Attributes: `{"metadata": [{"name": "shop"}]}`},
		{Address: "kubernetes_secret.b", Attributes: `{"metadata": [{"name": "login"}]}`},
		{Address: "kubernetes_persistent_volume_claim.c", Attributes: `{"metadata": [{"name": "orders"}]}`},
		{Address: "kubernetes_manifest.d", Attributes: `{"manifest": {"value": {"kind": "PersistentVolume", "metadata": {"name": "disk"}}}}`},
		{Address: "kubectl_manifest.e", Attributes: `{"kind": "Namespace", "name": "tools"}`},
	})}.storage(), "\n")
	const want = `kubernetes_namespace_v1.a: the namespace "shop", with everything in it
kubernetes_persistent_volume_claim.c: the volume claim "orders"
kubernetes_manifest.d: the volume "disk"
kubectl_manifest.e: the namespace "tools", with everything in it`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func emptyChange() *Change { return &Change{Request{Terraform: &tfcli.Client{}}, &survey{}} }

func TestPrintedCommandsWithholdWhatMayBeSecret(t *testing.T) {
	c := emptyChange()
	c.config = configOf(t, `
variable "size" {}
variable "api-token" {}
variable "url" {}
variable "marked" { sensitive = true }
variable "fleeting" { ephemeral = true }`)
	for given, want := range map[string]string{
		"size=3":                         `-var=size=3`,
		"url=https://example.com:6443":   `-var=url=https://example.com:6443`,
		`size={"a": "it's big"}`:         `'-var=size={"a": "it'\''s big"}'`,
		`size={"password": "a"}`:         `-var=size="${TF_VAR_size?}"`,
		"size=two\nlines":                `-var=size="${TF_VAR_size?}"`,
		"url=postgres://me:pw@db":        `-var=url="${TF_VAR_url?}"`,
		"url=ghp_0123456789abcdefghijkl": `-var=url="${TF_VAR_url?}"`,
		"api-token=a":                    `-var=api-token="${TF_VAR_api_token?}"`,
		"marked=a":                       `-var=marked="${TF_VAR_marked?}"`,
		"fleeting=a":                     `-var=fleeting="${TF_VAR_fleeting?}"`,
	} {
		got, _, _ := strings.Cut(c.Commands([]Stage{{Command: "apply", Flags: config.Flags{}.With("var", given)}}), "\n")
		if got != "  terraform apply "+want {
			t.Errorf("-var=%s is printed as %s, want %s", given, got, want)
		}
	}
}

func TestLongDrainsArePrintedWhole(t *testing.T) {
	var targets []string
	for i := range 500 {
		targets = append(targets, fmt.Sprintf(`kubernetes_secret.s["%d"]`, i))
	}
	flags := config.Flags{}.With("refresh", "false").With("target", targets...)
	printed := emptyChange().Commands([]Stage{{Command: "destroy", Flags: flags}})
	for line := range strings.Lines(printed) {
		if len(line) > 5000 || !strings.HasPrefix(line, "  terraform destroy -refresh=false '-target=") {
			t.Errorf("a line of %d bytes starts %.60s", len(line), line)
		}
	}
	if n := strings.Count(printed, "-target="); n != len(targets) {
		t.Errorf("%d targets are printed, want %d", n, len(targets))
	}
}

type instance struct {
	Address, Provider, Attributes string
	Dependencies                  []string
}

// objects returns the objects of a state that holds these instances.
func objects(t *testing.T, instances []instance) []*tfstate.Object {
	var resources []string
	for _, i := range instances {
		name, isData := strings.CutPrefix(i.Address, "data.")
		typ, name, _ := strings.Cut(name, ".")
		dependencies, _ := json.Marshal(append([]string{}, i.Dependencies...))
		resources = append(resources, fmt.Sprintf(
			`{"mode": %q, "type": %q, "name": %q, "provider": %q, "instances": [{"attributes": %s, "dependencies": %s}]}`,
			map[bool]string{true: "data", false: "managed"}[isData], typ, name, i.Provider, cmp.Or(i.Attributes, "{}"), dependencies))
	}
	return statetest.Parse(t, `{"version": 4, "serial": 1, "resources": [`+strings.Join(resources, ",")+`]}`).Instances()
}
