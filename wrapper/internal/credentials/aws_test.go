package credentials

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/workdir"
)

// The signatures are those that botocore 1.43 makes for the same requests.
func TestSignature(t *testing.T) {
	for _, c := range []struct{ endpoint, token, want string }{
		{"https://sts.eu-west-1.amazonaws.com", "session/token+=",
			"content-type;host;x-amz-date;x-amz-security-token, " +
				"Signature=cd911e378bd1fa1e8e67192c961cc75bef592a35fc1b5c903d33b8d93a0f74af"},
		{"http://127.0.0.1:4566/sts", "", "content-type;host;x-amz-date, " +
			"Signature=f1a6c96fbd2b016218ff0d284655dcf46bf85cc371d35a2fe3fe28a6a1bb4314"},
	} {
		keys, now := awsKeys{id: "ASIAEXAMPLE", secret: "secret", token: c.token},
			time.Date(2030, 1, 2, 15, 4, 5, 0, time.UTC)
		r, err := sts{c.endpoint, "eu-west-1"}.request(t.Context(), keys, now) // it is not sent
		if err != nil {
			t.Fatal(err)
		}
		want := "AWS4-HMAC-SHA256 Credential=ASIAEXAMPLE/20300102/eu-west-1/sts/aws4_request, SignedHeaders=" + c.want
		if got := r.Header.Get("Authorization"); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestSTSAddress(t *testing.T) {
	profile := defaultProfile{values: map[string]string{"region": "eu-north-1"}}
	for env, want := range map[string]string{
		"":                      "https://sts.eu-north-1.amazonaws.com",
		"AWS_REGION=cn-north-1": "https://sts.cn-north-1.amazonaws.com.cn",
		"AWS_ENDPOINT_URL=all AWS_ENDPOINT_URL_STS=own": "own",
	} {
		if got := stsFor(strings.Fields(env), profile).endpoint; got != want {
			t.Errorf("%q gives %s, want %s", env, got, want)
		}
	}
}

func TestNewKeysReplaceTheOldAsASet(t *testing.T) {
	old := cmdline.Env{"A=1", awsKeyID + "=old", awsSecret + "=old", awsToken + "=old", awsExpiration + "=old"}
	printed := cmdline.Env{awsKeyID + "=new", awsSecret + "=new"}
	if diff := cmp.Diff(cmdline.Env{"A=1"}.With(printed...), merge(old, printed)); diff != "" {
		t.Error(diff)
	}
}

func TestDefaultProfileKeepsNothingThatSignsIn(t *testing.T) {
	p := defaultProfile{values: map[string]string{}}
	p.read(strings.ReplaceAll("\ufeff"+`[ default ] ; mine
region = eu-west-1 # home
  aws_access_key_id = secret
# output = text
credential_process = secret
s3 =
  addressing_style = path
role_arn = secret
some_new_sign_in = secret

[profile other]
region = us-east-1
[services local]
sts =
  endpoint_url = own
`, "\n", "\r\n"))
	const want = "[default]\nregion = eu-west-1\ns3 = \n  addressing_style = path\n" +
		"[services local]\nsts =\n  endpoint_url = own\n"
	if diff := cmp.Diff(want, string(p.config())); diff != "" {
		t.Error(diff)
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
		if got := ProfileUser(workdir.Sources{"a": {"main.tf": []byte(text)}},
			""); (got == "main.tf of module a") != asks {
			t.Errorf("%s gives %q", text, got)
		}
	}
	for backend, want := range map[string]string{`{"profile": "a"}`: "the backend", `{"profile": null}`: ""} {
		if got := ProfileUser(nil, backend); got != want {
			t.Errorf("%s gives %q", backend, got)
		}
	}
}

func TestNextRefresh(t *testing.T) {
	for left, want := range map[time.Duration]time.Duration{
		time.Hour: 10 * time.Minute, 8 * time.Minute: 4 * time.Minute, time.Second: 30 * time.Second,
		-1: 10 * time.Minute,
	} {
		if got := nextRefresh(10*time.Minute, left); got != want {
			t.Errorf("keys with %s left wait %s, want %s", left, got, want)
		}
	}
}
