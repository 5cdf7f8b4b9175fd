package credentials

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/google/go-cmp/cmp"

	"tfmend/wrapper/internal/config"
)

// alone keeps the developer's own AWS settings from the SDK, which reads this process's environment.
func alone(t *testing.T, env ...string) {
	for _, entry := range config.Env(os.Environ()).Only("AWS_") {
		name, _, _ := strings.Cut(entry, "=")
		t.Setenv(name, "")
		os.Unsetenv(name)
	}
	for name, value := range config.Env(env).Map() {
		t.Setenv(name, value)
	}
}

func configFile(t *testing.T, text string) sharedFiles {
	files := sharedFiles{filepath.Join(t.TempDir(), "config"), filepath.Join(t.TempDir(), "none")}
	if err := os.WriteFile(files.config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return files
}

func examineText(text string) Configuration {
	return Examine(config.Sources{"": {"main.tf": []byte(text)}}, "")
}

// hostNoter is an HTTP client that sends nothing.
type hostNoter struct{ host *string }

func (n hostNoter) Do(r *http.Request) (*http.Response, error) {
	*n.host = r.URL.Host
	return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody}, nil
}

func TestSTSAddress(t *testing.T) {
	const minio = "terraform {\nbackend \"s3\" { skip_credentials_validation = true }\n}"
	for _, c := range []struct{ env, profile, config, want string }{
		{"", "", "", "sts.us-east-1.amazonaws.com"},
		{"", "region = eu-north-1", "", "sts.eu-north-1.amazonaws.com"},
		{"AWS_REGION=cn-north-1", "", "", "sts.cn-north-1.amazonaws.com.cn"},
		{"AWS_REGION=eusc-de-east-1", "", "", "sts.eusc-de-east-1.amazonaws.eu"},
		{"", "", `provider "aws" { region = "us-gov-west-1" }`, "sts.us-gov-west-1.amazonaws.com"},
		{"AWS_USE_FIPS_ENDPOINT=true", "", "", "sts-fips.us-east-1.amazonaws.com"},
		{"", "use_fips_endpoint = true", "", "sts-fips.us-east-1.amazonaws.com"},
		{"", "", `provider "aws" { use_fips_endpoint = true }`, "sts-fips.us-east-1.amazonaws.com"},
		{"AWS_ENDPOINT_URL=http://all AWS_ENDPOINT_URL_STS=http://own", "", minio, "own"},
		{"", "services = a\n[services a]\nsts =\n  endpoint_url = http://own", "", "own"},
		// These keys are not AWS's, and so it is not shown them.
		{"", "", minio, ""},
		{"", "", "provider \"aws\" {\nendpoints { sts = var.localstack }\n}", ""},
	} {
		alone(t, strings.Fields(c.env)...)
		got := ""
		service := newTokenService(configFile(t, "[default]\n"+c.profile), examineText(c.config), false)
		if client, err := service.client(); err == nil {
			_, _ = client.GetCallerIdentity(t.Context(), nil, func(o *sts.Options) { o.HTTPClient = hostNoter{&got} })
		}
		if got != c.want {
			t.Errorf("%+v asks %q", c, got)
		}
	}
}

func TestSignInIsReadFromAProfile(t *testing.T) {
	files := configFile(t, `[profile role]
role_arn = arn:aws:iam::111:role/a
source_profile = keys
[profile keys]
aws_access_key_id = id
aws_secret_access_key = secret
[profile sso]
sso_start_url = https://a.example
sso_region = eu-west-1
sso_account_id = 222
sso_role_name = a
[profile process]
credential_process = false
`)
	for name, want := range map[string]signIn{
		"role": {account: "111"}, "keys": {keys: awsKeys{ID: "id", Secret: "secret"}}, "sso": {account: "222"},
		"process": {}, "": {ambient: true},
	} {
		if got := signInOf(append(files.variables(""), "AWS_PROFILE="+name), ""); got != want {
			t.Errorf("profile %q gives %+v", name, got)
		}
	}
}

func TestNewKeysReplaceTheOldAsASet(t *testing.T) {
	old := config.Env{"A=1", awsKeyID + "=old", awsSecret + "=old", awsToken + "=old", awsExpiration + "=old"}
	printed := config.Env{awsKeyID + "=new", awsSecret + "=new"}
	if diff := cmp.Diff(config.Env{"A=1"}.With(printed...), merge(old, printed)); diff != "" {
		t.Error(diff)
	}
}

func TestDefaultProfileKeepsNothingThatSignsIn(t *testing.T) {
	const text = `[ default ] ; mine
region = eu-west-1 # home
aws_access_key_id = secret
aws_secret_access_key = secret
# output = json

output = text
services = local
s3 =
  addressing_style = path
some_new_sign_in = secret

[profile other]
region = us-east-1
output = yaml
[services local]
sts =
  endpoint_url = own
`
	const want = "[default]\nregion = eu-west-1\noutput = text\ns3 =\n  addressing_style = path\n" +
		"services = own\n[services own]\nsts =\n  endpoint_url = own\n"
	for _, lineEnd := range []string{"\n", "\r\n"} {
		got, err := configFile(t, strings.ReplaceAll(text, "\n", lineEnd)).settingsOnly()
		if diff := cmp.Diff(want, strings.ReplaceAll(string(got), "\r", "")); diff != "" || err != nil {
			t.Error(diff, err)
		}
	}
}

func TestWhyNoKeepAlive(t *testing.T) {
	alone(t)
	env := append(configFile(t, "").variables(""), awsKeyID+"=a", awsSecret+"=a", awsToken+"=a")
	const on, program = "<nil>", "runs a program"
	for text, want := range map[string]string{
		``: on,
		"resource \"a\" \"a\" {\nprovisioner \"local-exec\" {}\n}":                                  program,
		"# provisioner \"local-exec\" {}":                                                           on,
		`variable "a" { description = "for local-exec" }`:                                           on,
		`data "external" "a" {}`:                                                                    program,
		"check \"a\" {\ndata \"external\" \"a\" {}\n}":                                              program,
		`resource "aws_lb" "external" {}`:                                                           on,
		"provider \"kubernetes\" {\nexec { command = \"aws\" }\n}":                                  on,
		`provider "helm" { kubernetes = { exec = { command = "aws" } } }`:                           on,
		"provider \"kubernetes\" {\nexec { command = \"./token.sh\" }\n}":                           program,
		`provider "helm" { kubernetes = { exec = { command = var.tool } } }`:                        program,
		`provider "kubernetes" { config_path = "~/.kube/config" }`:                                  program,
		"provider \"kubernetes\" {\nexec {\ncommand = \"aws\"\nargs = [\"eks\", var.name]\n}\n}":    on,
		"provider \"kubernetes\" {\nexec {\ncommand = \"aws\"\nargs = var.args\n}\n}":               program,
		`resource "kubectl_manifest" "a" {}`:                                                        program,
		`provider "kustomization" { kubeconfig_path = "a" }`:                                        program,
		`provider "kubectl" { host = "a" }`:                                                         program,
		"provider \"kubectl\" { load_config_file = false }\nresource \"kubectl_manifest\" \"a\" {}": on,
		`provider "kubernetes" { token = file("token") }`:                                           "file()",
		`provider "aws" { profile = "a" }`:                                                          "asks for a profile",
	} {
		c := examineText("resource \"aws_vpc\" \"a\" {}\n" + text)
		if got := fmt.Sprint(Refresher{Command: "a"}.WhyNoKeepAlive(env, c)); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
	inJSON := examineText(`{"resource": {"aws_vpc": {"a": {"provisioner": [{"local-exec": {}}]}}}}`)
	for want, err := range map[string]error{
		program: Refresher{Command: "a"}.WhyNoKeepAlive(env, inJSON),
		on:      Refresher{Command: "a", Every: time.Minute}.WhyNoKeepAlive(env, inJSON),
		"TF_LOG_PROVIDER turns": Refresher{Command: "a", Every: time.Minute}.WhyNoKeepAlive(
			append(env, "TF_LOG=info", "TF_LOG_PATH=a", "TF_LOG_PROVIDER=1"), inJSON),
		"is off":           Refresher{Command: "a", Off: true}.WhyNoKeepAlive(env, inJSON),
		"is not set":       Refresher{}.WhyNoKeepAlive(env, inJSON),
		"not temporary":    Refresher{Command: "a"}.WhyNoKeepAlive(env[:len(env)-1], inJSON),
		"does not use AWS": Refresher{Command: "a"}.WhyNoKeepAlive(env, examineText(`provider "helm" {}`)),
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestProfileUser(t *testing.T) {
	for text, asks := range map[string]bool{
		`provider "aws" { profile = var.name }`:                                          true,
		`provider "aws" { shared_credentials_files = ["a"] }`:                            true,
		`data "terraform_remote_state" "a" { config = { "profile" = "a" } }`:             true,
		`provider "kubernetes" { exec = { env = { AWS_PROFILE = "a" } } }`:               true,
		`resource "terraform_data" "a" { input = "aws --profile a s3 ls" }`:              true,
		`{"provider": {"aws": {"profile": "a"}}}`:                                        true,
		"data \"terraform_remote_state\" \"a\" {\nbackend = \"s3\"\nconfig = local.a\n}": true,
		`provider "aws" { profile = null }`:                                              false,
		"provider \"aws\" {\n# profile = \"a\"\n}":                                       false,
		`resource "google_compute_ssl_policy" "a" { profile = "MODERN" }`:                false,
		`resource "aws_instance" "a" { iam_instance_profile = "a" }`:                     false,
		`variable "a" { description = "Used in place of AWS_PROFILE, if set" }`:          false,
	} {
		if got := Examine(config.Sources{"a": {"main.tf": []byte(text)}},
			"").profile; (got == "main.tf of module a") != asks {
			t.Errorf("%s gives %q", text, got)
		}
	}
	for backend, want := range map[string]string{`{"profile": "a"}`: "the backend", `{"profile": null}`: ""} {
		if got := Examine(nil, backend).profile; got != want {
			t.Errorf("%s gives %q", backend, got)
		}
	}
}

func TestNextRefresh(t *testing.T) {
	const m = time.Minute
	for _, c := range []struct{ every, left, want time.Duration }{
		{10 * m, 60 * m, 10 * m}, {10 * m, 8 * m, 4 * m}, {10 * m, time.Second, 2 * time.Second}, {10 * m, -1, 10 * m},
		{0, 60 * m, 30 * m}, {0, -1, 5 * m},
	} {
		if got := nextRefresh(c.every, firstRefresh, c.left); got != c.want {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}
