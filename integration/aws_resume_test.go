//go:build unix

package integration

import (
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
	var o onAWS
	harness.Oracle(func() harness.Trial {
		o = newOnAWS(t, launchTemplate)
		o.Terraform("apply", "-auto-approve").WantCode(0)
		return o.savedTrial(o.after("CreateLaunchTemplateVersion"), "-var=size=t3.large")
	})
	wantEqual(t, "versions added", o.aws.Landed()["ec2 CreateLaunchTemplateVersion"], 1)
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
func TestHalfReadVPCIsReadAgain(t *testing.T) {
	t.Parallel()
	setUp := func(saved bool) harness.Trial {
		o := newOnAWS(t, vpcWithDefaults)
		expire := func() { o.aws.ExpireAt(stack.Action("DescribeNetworkAcls")) }
		if saved {
			return o.savedTrial(expire)
		}
		return o.trial(expire, "-auto-approve")
	}
	want := setUp(false).Unbroken()
	for _, saved := range []bool{true, false} {
		setUp(saved).Mended().WantSame(want).WantMessage("1 of 3 approved changes are done")
	}
}

// The provider stores a launch template only once it has read it back.
func TestUnrecordedAWSCreateIsNotSentAgain(t *testing.T) {
	t.Parallel()
	const config = `resource "aws_launch_template" "app" { name_prefix = "app" }`
	plain := newOnAWS(t, config)
	plain.trial(plain.after("CreateLaunchTemplate"), "-auto-approve").Stuck()
	plain.Terraform("apply", "-auto-approve").WantCode(0)
	wantEqual(t, "templates made by plain Terraform", plain.aws.Landed()["ec2 CreateLaunchTemplate"], 2)

	o := newOnAWS(t, config)
	o.trial(o.after("CreateLaunchTemplate"), "-auto-approve").Mended().
		WantCode(1).WantMessage("aws_launch_template.app", "did not record it")
	wantEqual(t, "templates made", o.aws.Landed()["ec2 CreateLaunchTemplate"], 1)
}
