//go:build unix

package harness

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"tfmend/integration/internal/stack"
)

// AWS is one test's view of an AWS account: a gateway for Terraform to use, and
// readers that go around the gateway.
type AWS struct {
	*stack.AWSGateway

	project      *Project
	stateAccount string // holds the bucket of S3State, apart from the test's resources
}

var slimAWS = Builder("tfmend/integration/internal/slimaws")

// AWS opens a gateway to a new account, and gives the project's commands its
// address and the keys of its first session. The test fails if any of them asks
// for another host.
func (p *Project) AWS() *AWS {
	p.t.Helper()
	moto, err := stack.SharedMoto()
	check(p.t, err)
	a := &AWS{AWSGateway: moto.NewGateway(p.t.TempDir()), project: p, stateAccount: moto.NewAccount()}
	p.t.Cleanup(func() {
		a.Close()
		if strays := a.Strays(); len(strays) > 0 {
			p.t.Errorf("the gateway refused requests for %q", strays)
		}
	})
	for _, name := range []string{"AWS_ENDPOINT_URL", "HTTP_PROXY", "HTTPS_PROXY"} {
		p.Setenv(name, a.URL)
	}
	p.Setenv("AWS_REGION", stack.AWSRegion)
	p.Setenv("TFMEND_REFRESH_EVERY", "off") // or the retry would have nothing to do
	a.SignIn()
	return a
}

// SignIn puts the current session's keys in the project's environment.
func (a *AWS) SignIn() {
	for name, value := range a.Session().Env() {
		a.project.Setenv(name, value)
	}
}

// ConnectAWS writes aws.tf, which configures a version of the AWS provider and
// defines local.account. Bucket names must hold that, as all accounts share them.
//
// The provider runs behind slimaws, which shows only the types that it lists.
// Unset TEST_AWS_FRONT to run it bare.
func (p *Project) ConnectAWS(a *AWS, provider stack.Provider) {
	p.t.Helper()
	p.Require(provider)
	p.Setenv("TEST_AWS_FRONT", slimAWS(p.t))
	p.Write("aws.tf", fmt.Sprintf(`locals {
  account = %q
}

provider "aws" {
  region            = %q
  s3_use_path_style = true

  # By default the provider retries EC2's RequestExpired for about an hour.
  max_retries = 1
}
`, a.Account, stack.AWSRegion))
}

// S3State makes a bucket and writes backend.tf for the s3 backend, with its lock
// file. The backend shares the provider's session. Call Init next.
func (p *Project) S3State(a *AWS) {
	p.t.Helper()
	p.Backend = &a.Interceptor
	const where = "<LocationConstraint>" + stack.AWSRegion + "</LocationConstraint>"
	_, err := a.Moto.Do(a.stateAccount, "s3", http.MethodPut, "/"+a.stateBucket(), nil,
		"<CreateBucketConfiguration>"+where+"</CreateBucketConfiguration>")
	check(p.t, err)
	p.Write("backend.tf", fmt.Sprintf(`terraform {
  backend "s3" {
    bucket         = %q
    key            = "app"
    region         = %q
    endpoints      = { s3 = %[3]q, sts = %[3]q, iam = %[3]q }
    use_lockfile   = true
    use_path_style = true
    max_retries    = 1
  }
}
`, a.stateBucket(), stack.AWSRegion, a.URL))
}

func (a *AWS) stateBucket() string { return "state-" + a.Account }

// ForState reports whether a request is for the bucket of S3State.
func (a *AWS) ForState(r stack.AWSRequest) bool {
	return strings.Contains(r.Action, " /"+a.stateBucket())
}

// Locked reports whether the lock file of S3State exists.
func (a *AWS) Locked() bool {
	a.project.t.Helper()
	_, err := a.Moto.Do(a.stateAccount, "s3", http.MethodGet, "/"+a.stateBucket()+"/app.tflock", nil, "")
	if errors.Is(err, stack.ErrNotFound) {
		return false
	}
	check(a.project.t, err)
	return true
}

// Holdings describes what the first session's account holds, with generated ids
// set aside, and whether the state is locked.
func (a *AWS) Holdings() map[string]string {
	a.project.t.Helper()
	held, err := a.Moto.Holdings(a.Account)
	check(a.project.t, err)
	if a.Locked() {
		held["the state's lock"] = "held"
	}
	return held
}

// Landed counts the writes that succeeded, by Describe, but not those of the state.
func (a *AWS) Landed() map[string]int {
	landed := map[string]int{}
	for _, r := range a.Requests(func(r stack.AWSRequest) bool { return r.Landed && !a.ForState(r) }) {
		landed[a.Describe(r)]++
	}
	return landed
}

// Describe names a request in a way that holds in any account: "ec2 CreateVpc".
func (a *AWS) Describe(r stack.AWSRequest) string {
	return r.Service + " " + a.Mask(r.Action)
}

// awsID matches the end of an EC2 id, with the digits that a route adds, and the whole of an IAM id.
var awsID = regexp.MustCompile(`\b([a-z]+-)(?:[0-9a-f]{17}\d*|[0-9a-f]{8})\b|\bA[A-Z0-9]{19,20}\b`)

// Mask hides the account, the gateway's address and the ids that moto makes up.
// It leaves the names of sessions, which are alike in every test.
func (a *AWS) Mask(text string) string {
	text = strings.ReplaceAll(text, a.Account, "ACCOUNT")
	text = strings.ReplaceAll(text, strings.TrimPrefix(a.URL, "http://"), "(gateway)")
	return awsID.ReplaceAllString(text, "${1}(id)")
}

// DynamoDB calls an action behind Terraform's back. The body and the reply are JSON.
func (a *AWS) DynamoDB(action, body string) (string, error) {
	header := map[string]string{
		"X-Amz-Target": "DynamoDB_20120810." + action,
		"Content-Type": "application/x-amz-json-1.0",
	}
	return a.Moto.Do(a.Account, "dynamodb", http.MethodPost, "/", header, body)
}
