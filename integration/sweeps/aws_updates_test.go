//go:build unix && faults

package sweeps

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// awsUpdates are resources that are updated in place when var.n goes from 1 to 2.
// In most of them, an update that is sent twice leaves a version too many.
var awsUpdates = map[string]string{
	"aws_s3_object": fixture.VersionedObject,
	"aws_ssm_parameter": `
resource "aws_ssm_parameter" "it" {
  name  = "it"
  type  = "SecureString"
  value = "v${var.n}"
}`,
	"aws_ssm_parameter with value_wo": `
resource "aws_ssm_parameter" "it" {
  name             = "it"
  type             = "SecureString"
  value_wo         = "v${var.n}"
  value_wo_version = var.n
}`,
	"aws_iam_policy": `
resource "aws_iam_policy" "it" {
  name   = "it"
  policy = jsonencode({ Version = "2012-10-17", Statement = [{
    Effect = "Allow", Action = "s3:GetObject", Resource = "arn:aws:s3:::v${var.n}"
  }] })
}`,
	"aws_launch_template": `
resource "aws_launch_template" "it" {
  name                   = "app"
  description            = "v${var.n}"
  update_default_version = true
}`,
	"aws_lambda_function's code": publishedFunction(`filename = "v${var.n}.zip"`),
	"aws_lambda_function's settings": publishedFunction(`filename = "v1.zip"`, `timeout = var.n`,
		`reserved_concurrent_executions = var.n`),
	// This update publishes nothing.
	"aws_lambda_function's tags": publishedFunction(`filename = "v1.zip"`, `tags = { n = var.n }`,
		`reserved_concurrent_executions = var.n`),
	"aws_security_group": `
resource "aws_security_group" "it" {
  name = "it"
  ingress {
    protocol    = "tcp"
    from_port   = var.n
    to_port     = var.n
    cidr_blocks = ["10.0.0.0/8"]
  }
}`,
}

func publishedFunction(arguments ...string) string {
	return needRole + `
resource "aws_lambda_function" "it" {
  function_name = "it"
  role          = aws_iam_role.a.arn
  runtime       = "python3.12"
  handler       = "main.run"
  publish       = true
  ` + strings.Join(arguments, "\n") + `
}`
}

func TestAWSUpdatesLandOnce(t *testing.T) {
	isWrite := func(r stack.AWSRequest) bool { return r.Write }
	outcomes := fixture.NewTally(t)
	for name, config := range awsUpdates {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			healthy, trial := updateTrial(t, config, true)
			earlier := len(healthy.Account.Requests(stack.AnyAWS))
			want := trial.Unbroken()
			requests := healthy.Account.Requests(stack.AnyAWS)[earlier:]
			requests = requests[slices.IndexFunc(requests, isWrite):]
			for n := 1; n < len(requests); n++ {
				for how, saved := range map[string]bool{"saved": true, "auto-approve": false} {
					t.Run(fmt.Sprint("after request ", n, " ", how), func(t *testing.T) {
						t.Parallel()
						setUp := func() (fixture.OnAWS, harness.Trial) {
							o, trial := updateTrial(t, config, saved)
							wrote := false
							fromFirstWrite := func(r stack.AWSRequest) bool {
								wrote = wrote || r.Write
								return wrote
							}
							trial.Expire = func() { o.Account.ExpireAfter(stack.NthAWS(n, fromFirstWrite)) }
							return o, trial
						}
						_, trial := setUp()
						run := trial.MendedNoWorse(want, func() harness.Outcome {
							plain, trial := setUp()
							return trial.Twice(func() { plain.Terraform("apply", "-auto-approve", "-var=n=2") })
						})
						if outcomes.Add(fmt.Sprint("exit ", run.Code, ": ", name)); run.Code == 0 {
							run.WantSame(want)
						} else {
							run.WantApplies(1).WantMessage("not retrying", ".it")
						}
					})
				}
			}
		})
	}
}

// updateTrial applies config, and is the apply that updates it. The caller sets its Expire.
func updateTrial(t *testing.T, config string, saved bool) (fixture.OnAWS, harness.Trial) {
	o := fixture.NewOnAWS(t, `locals { name = "it" }`+"\n"+`variable "n" { default = 1 }`+config)
	o.Write("v1.zip", function(t, "1"))
	o.Write("v2.zip", function(t, "2"))
	o.Terraform("apply", "-auto-approve").WantCode(0)
	if saved {
		return o, o.SavedTrial(nil, "-var=n=2")
	}
	return o, o.Trial(nil, "-auto-approve", "-var=n=2")
}

const resizedInstance = `
resource "aws_instance" "it" {
  ami           = "ami-12c6146b"
  instance_type = var.n == 1 ? "t3.micro" : "t3.large"

  instance_initiated_shutdown_behavior = var.n == 1 ? "stop" : "terminate"
}`

// The provider stops an instance, changes its type and starts it again. No plan shows that it is still stopped,
// and the update of another attribute does not start it.
func TestWriteThatNoPlanShowsStopsTheRetry(t *testing.T) {
	fixture.InParallel(t, map[string]bool{"saved": true, "auto-approve": false}, func(t *testing.T, saved bool) {
		o, trial := updateTrial(t, resizedInstance, saved)
		trial.Expire = func() { o.Account.ExpireAt(stack.Action("StartInstances")) }
		fixture.Stops(trial, "aws_instance.it", "a step that no plan shows may be missing")
	})
}
