//go:build unix

package commands

import (
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

type printedProtection struct {
	Name, Credential, Why, Improve string
	OnExpiry                       string `json:"on_expiry"`
}

// wantProtection checks parts of the lines for the names in want, and that doctor printed no secret.
func wantProtection(t *testing.T, p *harness.Project, want map[string][]string) {
	t.Helper()
	lines := map[string]string{}
	for _, got := range fixture.JSONLines[printedCheckup](t, p.Tfmend("mend", "doctor", "-json").WantHidden("hunter2"))[0].Protection {
		lines[got.Name] = got.Credential + " | " + got.OnExpiry + " | " + got.Why + " | " + got.Improve + " |"
	}
	for name, parts := range want {
		for _, part := range parts {
			if !strings.Contains(lines[name], part) {
				t.Errorf("%s: got %q, want %q in it", name, lines[name], part)
			}
		}
	}
}

func setTemporaryKeys(p *harness.Project) {
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"} {
		p.Setenv(name, "hunter2")
	}
	p.Setenv("AWS_REGION", "us-east-1")
}

func TestDoctorDoesNotCallAnUnprotectedSetUpHealthy(t *testing.T) {
	t.Parallel()
	for finding, c := range map[string]struct {
		arrange func(*harness.Project)
		code    int
	}{
		"temporary AWS keys in the environment; an expiry is not covered (nothing renews it). " +
			"To improve: set TFMEND_REFRESH_COMMAND": {setTemporaryKeys, 0},
		"did you mean TFMEND_OBSERVE?": {func(p *harness.Project) { p.Setenv("TFMEND_OBSERV", "1") }, 1},
		"State the s3 backend, which is not initialised": {func(p *harness.Project) {
			p.Write("main.tf", "terraform {\n  backend \"s3\" {}\n}\n")
		}, 1},
	} {
		p := harness.New(t, stack.Terraform)
		p.Tfmend("mend", "doctor").WantCode(0).WantOutput("No problems found")
		c.arrange(p)
		r := p.Tfmend("mend", "doctor").WantCode(c.code).WantOutput(finding).WantHidden("hunter2")
		fixture.WantEqual(t, "no problems beside "+finding, strings.Contains(r.Stdout, "No problems found"), false)
	}
}

func TestDoctorSaysHowAWSKeysAreCovered(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.Write("main.tf", "terraform {\n  backend \"s3\" {}\n}\nresource \"aws_vpc\" \"a\" {}\n")
	want := func(parts ...string) {
		t.Helper()
		wantProtection(t, p, map[string][]string{"backend.s3": parts, "provider.aws": parts})
	}
	want("finds for itself", "| retried |", "TFMEND_REFRESH_COMMAND")
	setTemporaryKeys(p)
	want("temporary AWS keys", "| not-covered |", "| set TFMEND_REFRESH_COMMAND |")
	p.Setenv("TFMEND_REFRESH_COMMAND", "touch ran")
	want("| prevented | tfmend keeps the keys alive |  |")
	p.Setenv("TFMEND_REFRESH_EVERY", "off")
	want("| retried | keep-alive is off | unset TFMEND_REFRESH_EVERY |")
	p.Unsetenv("TFMEND_REFRESH_EVERY")

	p.Write("script.tf", "resource \"terraform_data\" \"a\" {\n  provisioner \"local-exec\" {\n    command = \"true\"\n  }\n}\n")
	want("| retried |", "script.tf runs a program", "| TFMEND_REFRESH_EVERY=10m")
	p.Setenv("TFMEND_RETRIES", "0")
	want("| not-covered |", "unset TFMEND_RETRIES")
	p.Setenv("TFMEND_REFRESH_EVERY", "10m")
	want("| prevented |")
	p.Setenv("TFMEND_OBSERVE", "1")
	want("| not-covered |", "unset TFMEND_OBSERVE")
	p.Unsetenv("AWS_SESSION_TOKEN")
	want("AWS_ACCESS_KEY_ID | does-not-expire |")
	// This is how keys come in a container, and under `mend exec`.
	p.Unsetenv("AWS_ACCESS_KEY_ID")
	p.Unsetenv("AWS_SECRET_ACCESS_KEY")
	p.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1:1/hunter2")
	p.Setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN", "hunter2")
	want("AWS_CONTAINER_CREDENTIALS_FULL_URI | prevented |")
	fixture.WantEqual(t, "the refresh command ran", p.Exists("ran"), false)
}

func TestDoctorSaysHowEachProviderIsCovered(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.Require(stack.Kubernetes, stack.Helm3, stack.Local)
	block := func(alias, settings string) string {
		return "provider \"kubernetes\" {\nalias = \"" + alias + "\"\nhost = \"https://127.0.0.1:1\"\n" + settings + "\n}\n"
	}
	const exec = "exec {\napi_version = \"v1\"\ncommand = \"hunter2\"\n}\n"
	p.Write("main.tf", `
variable "token" {}
data "local_file" "token" { filename = "token" }
locals { token = data.local_file.token.content }
provider "helm" {
  kubernetes = { host = "https://127.0.0.1:1", token = local.token }
}
provider "azurerm" {}
provider "vault" {}
module "app" { source = "./app" }
`+block("data", "token = local.token")+block("variable", "token = var.token")+block("file", `token = file("token")`)+
		block("fixed", `token = "hunter2"`)+block("exec", exec)+block("both", exec+"token = var.token")+
		block("insecure", "token = local.token\ninsecure = true")+block("kubeconfig", `config_path = "hunter2"`))
	p.Write("app/main.tf", `resource "google_project" "a" {}`)
	p.Write(".terraform/modules/modules.json", `{"Modules": [{"Key": "app", "Dir": "app"}]}`)
	p.Write(".terraform/terraform.tfstate", `{"backend": {"type": "http", "config": {"password": "hunter2", "username": null}}}`)
	p.Setenv("ARM_CLIENT_SECRET", "hunter2")
	p.Setenv("VAULT_TOKEN", "hunter2")
	p.Setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "hunter2")

	const kubernetes, relayed = "provider.kubernetes.", "| prevented | the token relay renews it |"
	wantProtection(t, p, map[string][]string{
		"backend.http":            {"`password` in its settings | not-covered |", "pass it in the environment"},
		"provider.local":          {"no credential | does-not-expire |"},
		"provider.azurerm":        {"ARM_CLIENT_SECRET | prevented |"},
		"provider.vault":          {"VAULT_TOKEN | not-covered |"},
		"provider.google":         {"GOOGLE_OAUTH_ACCESS_TOKEN | not-covered |"},
		"provider.helm":           {"from data.local_file.token " + relayed},
		kubernetes + "data":       {"from data.local_file.token " + relayed},
		kubernetes + "file":       {"from a file " + relayed, "rewrites the file"},
		kubernetes + "variable":   {"from var.token | not-covered |", "set TFMEND_REFRESH_COMMAND"},
		kubernetes + "both":       {"from var.token | not-covered |"},
		kubernetes + "fixed":      {"a value in the configuration | not-covered |"},
		kubernetes + "exec":       {"`exec` in its block | prevented |"},
		kubernetes + "insecure":   {"| retried | no token relay:", "insecure"},
		kubernetes + "kubeconfig": {"`config_path` in its block | retried |"},
	})
	p.Setenv("TFMEND_REFRESH_COMMAND", "true")
	wantProtection(t, p, map[string][]string{kubernetes + "variable": {relayed}, "provider.vault": {"| retried |"}})
	p.Setenv("TFMEND_SKIP", "token-relay")
	wantProtection(t, p, map[string][]string{kubernetes + "data": {"| retried |", "stop skipping token-relay"}})
}
