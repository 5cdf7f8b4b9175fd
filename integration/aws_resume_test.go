//go:build unix

package integration

import (
	"fmt"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestAWSCreatesAreKeptAndMadeOnce(t *testing.T) {
	t.Parallel()
	run := harness.Oracle(func() harness.Trial {
		o := newOnAWS(t, harness.AWSStack).withS3State()
		return o.savedTrial(o.after("CreateVpc"))
	})
	run.WantMessage("pushed errored.tfstate", "released", "aws_vpc.main", "keeping it", "approved changes are done")
	wantEqual(t, "errored.tfstate is left", run.Trial.Exists("errored.tfstate"), false)
}

const launchTemplate = `
variable "size" {
  default = "t3.micro"
}

resource "aws_launch_template" "app" {
  name          = "app"
  instance_type = var.size
}
`

// Each update of a launch template adds a version, so one sent twice shows.
func TestAWSUpdateThatLandedIsNotSentAgain(t *testing.T) {
	t.Parallel()
	o := newOnAWS(t, launchTemplate)
	o.Terraform("apply", "-auto-approve").WantCode(0)
	o.Setenv("TF_VAR_size", "t3.large")
	run := stops(o.savedTrial(o.after("CreateLaunchTemplateVersion")), "aws_launch_template.app", "no longer as it was")
	scenario{Project: o.Project, t: t}.follow(run.Result, "Check the object")
	wantEqual(t, "versions added", o.aws.Landed()["ec2 CreateLaunchTemplateVersion"], 1)
}

const versionedObject = `
resource "aws_s3_bucket" "a" { bucket = "a-${local.account}" }

resource "aws_s3_bucket_versioning" "a" {
  bucket = aws_s3_bucket.a.id
  versioning_configuration { status = "Enabled" }
}

resource "aws_s3_object" "it" {
  bucket  = aws_s3_bucket_versioning.a.bucket
  key     = "it"
  content = "v${var.n}"
}
`

// A refresh does not read an object's content, but its version shows whether it was sent.
func TestUploadIsSentOnceWhetherOrNotItLanded(t *testing.T) {
	t.Parallel()
	upload := func(r stack.AWSRequest) bool { return r.Write }
	setUp := func(expire func(*stack.AWSGateway, stack.AWSMatch) func()) harness.Trial {
		o := newOnAWS(t, `variable "n" { default = 1 }`+versionedObject)
		o.Terraform("apply", "-auto-approve").WantCode(0)
		return o.savedTrial(func() { expire(o.aws.AWSGateway, upload) }, "-var=n=2")
	}
	want := setUp(nil).Unbroken()
	landed := stops(setUp((*stack.AWSGateway).ExpireAfter), "aws_s3_object.it", "no longer as it was")
	wantEqual(t, "uploads", len(landed.Landed()), 1)
	setUp((*stack.AWSGateway).ExpireAt).Mended().WantSame(want).WantApplies(2)
}

func TestAWSTableKeepsWhatWasWrittenMeanwhile(t *testing.T) {
	t.Parallel()
	const key = `{"id": {"S": "order-1"}}`
	var o onAWS
	setUp := func() harness.Trial {
		o = newOnAWS(t, harness.AWSTable)
		aws := o.aws
		aws.After(stack.NthAWS(1, stack.Action("CreateTable")), func() {
			if _, err := aws.DynamoDB("PutItem", `{"TableName": "app", "Item": `+key+`}`); err != nil {
				t.Error(err)
			}
		})
		return o.trial(o.after("CreateTable"), "-auto-approve")
	}
	setUp().Stuck()
	wantEqual(t, "plain Terraform's next plan", o.Pending(), map[string]string{"aws_dynamodb_table.app": "replace"})

	harness.Oracle(setUp).WantMessage("aws_dynamodb_table.app", "keeping it")
	item, err := o.aws.DynamoDB("GetItem", `{"TableName": "app", "Key": `+key+`}`)
	wantEqual(t, "the item is there", err == nil && strings.Contains(item, "order-1"), true)
}

// parameter is a resource that takes few requests.
func parameter(name, value string) string {
	return `
resource "aws_ssm_parameter" "` + name + `" {
  name           = "` + name + `"
  type           = "String"
  insecure_value = ` + value + `
}
`
}

func TestKeysForAnotherAWSAccountApplyNothing(t *testing.T) {
	t.Parallel()
	const identity = `data "aws_caller_identity" "me" {}`
	config := parameter("first", `"a"`) + parameter("second", "aws_ssm_parameter.first.arn")
	saved := func(o onAWS, expire func()) harness.Trial { return o.savedTrial(expire) }
	unsaved := func(o onAWS, expire func()) harness.Trial { return o.trial(expire, "-auto-approve") }
	for name, c := range map[string]struct {
		config   string
		trial    func(onAWS, func()) harness.Trial
		switchAt stack.AWSMatch
	}{
		"a saved plan":  {config, saved, stack.NthAWS(2, stack.Action("PutParameter"))},
		"no saved plan": {config, unsaved, stack.NthAWS(2, stack.Action("PutParameter"))},
		// Nothing exists yet, so only the data source can tell the accounts apart.
		"nothing made yet": {identity + config, saved, stack.NthAWS(1, stack.Action("PutParameter"))},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOnAWS(t, c.config)
			o.aws.DenyTfmend("GetCallerIdentity") // or that would tell the accounts apart
			switchAccount := func() { o.aws.Before(c.switchAt, o.aws.SwitchAccount) }
			c.trial(o, switchAccount).Mended().WantCode(1).WantMessage("somewhere else")
			elsewhere := o.aws.Requests(func(r stack.AWSRequest) bool {
				return r.Write && r.Session.Account != o.aws.Account
			})
			wantEqual(t, "writes to the other account", len(elsewhere), 0)

			for name, value := range o.aws.NewSession(o.aws.Account, "deploy").Env() {
				o.Setenv(name, value)
			}
			o.Terraform("apply", "-auto-approve").WantCode(0).WantOutput("0 changed, 0 destroyed")
			wantEqual(t, "writes in all", o.aws.Landed(), map[string]int{"ssm PutParameter": 2})
		})
	}
}

// A new session has a new name, and so a new ARN. The plan read the old one.
func TestAWSRemainderKeepsWhatThePlanRead(t *testing.T) {
	t.Parallel()
	var o onAWS
	harness.Oracle(func() harness.Trial {
		o = newOnAWS(t, `data "aws_caller_identity" "me" {}`+countedStep("step", "timestamp()")+
			parameter("deployed", `"${data.aws_caller_identity.me.arn} ${plantimestamp()} ${terraform_data.step.id}"`))
		return o.savedTrial(func() { o.aws.ExpireAt(stack.Action("PutParameter")) })
	}).WantMessage("1 of 2 approved changes are done; applying the other 1")
	value := string(o.State().Instances["aws_ssm_parameter.deployed"].Attributes["insecure_value"])
	wantEqual(t, "the parameter names the first session", strings.Contains(value, "/session-1 "), true)
}

const securityGroup = `
resource "aws_security_group" "closed" {
  name = "closed"
}
`

// AWS opens a new group to all outgoing traffic, and the create then revokes that.
func TestTaintedSecurityGroupIsReplacedNotKept(t *testing.T) {
	t.Parallel()
	var o onAWS
	setUp := func() harness.Trial {
		o = newOnAWS(t, securityGroup)
		return o.savedTrial(o.after("CreateSecurityGroup"))
	}
	open := func() bool {
		o.Terraform("apply", "-refresh-only", "-auto-approve").WantCode(0)
		egress := o.State().Instances["aws_security_group.closed"].Attributes["egress"]
		return strings.Contains(string(egress), "0.0.0.0/0")
	}
	setUp().Stuck()
	o.Terraform("untaint", "aws_security_group.closed").WantCode(0)
	wantEqual(t, "an untainted group is open", open(), true)
	wantEqual(t, "its next plan", o.Pending(), map[string]string{})

	harness.Oracle(setUp, "landed ec2 CreateSecurityGroup", "landed ec2 DeleteSecurityGroup").
		WantMessage("aws_security_group.closed", "replacing it")
	wantEqual(t, "the replaced group is open", open(), false)
}

const vpcWithDefaults = `
resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
}

resource "aws_route" "out" {
  route_table_id         = aws_vpc.main.default_route_table_id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = aws_internet_gateway.main.id
}

resource "aws_internet_gateway" "main" {
  vpc_id = aws_vpc.main.id
}

output "group" {
  value = aws_vpc.main.default_security_group_id
}
`

// The provider hides that the last reads of a VPC were refused, and calls its create complete.
func TestHalfReadVPCStopsTheRetry(t *testing.T) {
	t.Parallel()
	setUp := func() harness.Trial {
		o := newOnAWS(t, vpcWithDefaults)
		return o.savedTrial(func() { o.aws.ExpireAt(stack.Action("DescribeNetworkAcls")) })
	}
	run := stops(setUp(), "aws_vpc.main", "without reading all of its object")
	scenario{Project: run.Trial.Project, t: t}.follow(run.Result, "To go on")
	run.WantSame(setUp().Unbroken(), "exit code")
}

// The provider stores these only once it has read them back. The table of types lists the first, and not the second.
func TestUnrecordedAWSCreateIsNotSentAgain(t *testing.T) {
	type create struct{ resource, body, request string }
	inParallel(t, map[string]create{
		"listed":   {"aws_launch_template", `name_prefix = "app"`, "ec2 CreateLaunchTemplate"},
		"unlisted": {"aws_resiliencehub_resiliency_policy", resiliencyPolicy, "resiliencehub POST /create-resiliency-policy"},
	}, func(t *testing.T, c create) {
		setUp := func() (onAWS, harness.Trial) {
			o := newOnAWS(t, fmt.Sprintf("resource %q \"app\" {\n%s\n}", c.resource, c.body))
			made := func(r stack.AWSRequest) bool { return o.aws.Describe(r) == c.request }
			return o, o.trial(func() { o.aws.ExpireAfter(made) }, "-auto-approve")
		}
		plain, trial := setUp()
		trial.Stuck()
		plain.Terraform("apply", "-auto-approve").WantCode(0)
		wantEqual(t, "made by plain Terraform", plain.aws.Landed()[c.request], 2)

		o, trial := setUp()
		trial.Mended().WantCode(1).WantMessage(c.resource+".app", "terraform import")
		wantEqual(t, "made", o.aws.Landed()[c.request], 1)
	})
}

const resiliencyPolicy = `
name = "app"
tier = "NonCritical"
policy {
  az {
    rpo = "24h"
    rto = "24h"
  }
  hardware {
    rpo = "24h"
    rto = "24h"
  }
  software {
    rpo = "24h"
    rto = "24h"
  }
}`
