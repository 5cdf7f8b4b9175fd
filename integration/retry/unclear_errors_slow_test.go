//go:build unix && faults

package retry

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// This error of kubernetes_manifest has no address.
func TestExpiryWhileAManifestIsDeleted(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	k := p.Cluster()
	p.Connect(k, stack.Kubernetes)
	p.Write("main.tf", `
resource "kubernetes_manifest" "a" {
  manifest = { apiVersion = "v1", kind = "ConfigMap", metadata = { name = "a", namespace = local.namespace } }
}`)
	p.Terraform("apply", "-auto-approve").WantCode(0)
	k.ExpireAfter(stack.On(http.MethodDelete, "configmaps/a"))
	p.Tfmend("destroy", "-auto-approve").WantCode(0).
		WantOutput("Error waiting for deletion").WantMessage("credential-expiry")
	fixture.WantEqual(t, "the state", p.State().Addresses(), nil)
	fixture.WantEqual(t, "the ConfigMaps", k.Names("configmaps"), nil)
}

// S3 gives no reason for refusing a HEAD, which is how an object is read back.
func TestS3RefusalWithoutABody(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnAWS(t, `
variable "text" { default = "old" }
resource "aws_s3_bucket" "a" { bucket = "a-${local.account}" }
resource "aws_s3_object" "a" {
  bucket  = aws_s3_bucket.a.bucket
  key     = "greeting"
  content = var.text
}`)
	o.Terraform("apply", "-auto-approve").WantCode(0)
	putObject := func(r stack.AWSRequest) bool {
		return strings.HasPrefix(r.Action, "PUT") && strings.Contains(r.Action, "greeting")
	}
	// The upload has landed, and an S3 object's update can take more than one write, so the retry stops.
	r := fixture.Stops(o.SavedTrial(func() { o.Account.ExpireAfter(putObject) }, "-var=text=new"),
		"aws_s3_object.a: credentials that worked earlier were refused", "no longer as it was")
	r.WantOutput("HeadObject", "StatusCode: 400")
	o.Setenv("TF_VAR_text", "new")
	fixture.Scenario{Project: o.Project, T: t}.Follow(r.Result, "Check the object")
	fixture.WantEqual(t, "the next plan", o.Pending("-var=text=new"), nil)
}

func TestNewBucketThatSeemsEmpty(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnAWS(t, `
resource "aws_s3_bucket" "a" {
  bucket = "a-${local.account}"
  timeouts { create = "5s" }
}`)
	put := func(r stack.AWSRequest) bool { return strings.HasPrefix(r.Action, "PUT") }
	o.SavedTrial(func() { o.Account.ExpireAfter(put) }).Mended().
		WantOutput("create: empty result").WantMessage("aws_s3_bucket.a: credentials that worked earlier were refused")
}

func TestBucketThatSeemsEmptyWhenItIsReadBack(t *testing.T) {
	t.Parallel()
	// The first HEAD after the bucket is made ends the provider's wait, and the second reads it back.
	put := func(r stack.AWSRequest) bool { return strings.HasPrefix(r.Action, "PUT") }
	head := func(r stack.AWSRequest) bool { return strings.HasPrefix(r.Action, "HEAD") }
	setUp := func() harness.Trial {
		o := fixture.NewOnAWS(t, `resource "aws_s3_bucket" "a" { bucket = "a-${local.account}" }`)
		return o.SavedTrial(func() { o.Account.After(put, sync.OnceFunc(func() { o.Account.ExpireAfter(head) })) })
	}
	setUp().Stuck().WantOutput("reading S3 Bucket", "empty result")
	harness.Oracle(setUp).WantOutput("reading S3 Bucket", "empty result").
		WantMessage("aws_s3_bucket.a: credentials that worked earlier were refused")
}
