//go:build unix

package retry

import (
	"fmt"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestAWSCreatesAreKeptAndMadeOnce(t *testing.T) {
	t.Parallel()
	run := harness.Oracle(func() harness.Trial {
		o := fixture.NewOnAWS(t, harness.AWSStack).WithS3State()
		return o.SavedTrial(o.After("CreateVpc"))
	})
	run.WantMessage("pushed errored.tfstate", "released", "aws_vpc.main", "keeping it", "approved changes are done")
	fixture.WantEqual(t, "errored.tfstate is left", run.Trial.Exists("errored.tfstate"), false)
}

// Each update of a launch template adds a version, so one sent twice shows.
func TestAWSUpdateThatLandedIsNotSentAgain(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnAWS(t, fixture.LaunchTemplate)
	o.Terraform("apply", "-auto-approve").WantCode(0)
	o.Setenv("TF_VAR_size", "t3.large")
	run := fixture.Stops(o.SavedTrial(o.After("CreateLaunchTemplateVersion")), "aws_launch_template.app", "no longer as it was")
	fixture.Scenario{Project: o.Project, T: t}.Follow(run.Result, "Check the object")
	fixture.WantEqual(t, "versions added", o.Account.Landed()["ec2 CreateLaunchTemplateVersion"], 1)
}

func TestKeysForAnotherAWSAccountApplyNothing(t *testing.T) {
	t.Parallel()
	const identity = `data "aws_caller_identity" "me" {}`
	config := fixture.Parameter("first", `"a"`) + fixture.Parameter("second", "aws_ssm_parameter.first.arn")
	saved := func(o fixture.OnAWS, expire func()) harness.Trial { return o.SavedTrial(expire) }
	unsaved := func(o fixture.OnAWS, expire func()) harness.Trial { return o.Trial(expire, "-auto-approve") }
	for name, c := range map[string]struct {
		config   string
		trial    func(fixture.OnAWS, func()) harness.Trial
		switchAt stack.AWSMatch
	}{
		"a saved plan":  {config, saved, stack.NthAWS(2, stack.Action("PutParameter"))},
		"no saved plan": {config, unsaved, stack.NthAWS(2, stack.Action("PutParameter"))},
		// Nothing exists yet, so only the data source can tell the accounts apart.
		"nothing made yet": {identity + config, saved, stack.NthAWS(1, stack.Action("PutParameter"))},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := fixture.NewOnAWS(t, c.config)
			o.Account.DenyTfmend("GetCallerIdentity") // or that would tell the accounts apart
			switchAccount := func() { o.Account.Before(c.switchAt, o.Account.SwitchAccount) }
			c.trial(o, switchAccount).Mended().WantCode(1).WantMessage("somewhere else")
			elsewhere := o.Account.Requests(func(r stack.AWSRequest) bool {
				return r.Write && r.Session.Account != o.Account.Account
			})
			fixture.WantEqual(t, "writes to the other account", len(elsewhere), 0)

			for name, value := range o.Account.NewSession(o.Account.Account, "deploy").Env() {
				o.Setenv(name, value)
			}
			o.Terraform("apply", "-auto-approve").WantCode(0).WantOutput("0 changed, 0 destroyed")
			fixture.WantEqual(t, "writes in all", o.Account.Landed(), map[string]int{"ssm PutParameter": 2})
		})
	}
}

// A new session has a new name, and so a new ARN. The plan read the old one.
func TestAWSRemainderKeepsWhatThePlanRead(t *testing.T) {
	t.Parallel()
	var o fixture.OnAWS
	harness.Oracle(func() harness.Trial {
		o = fixture.NewOnAWS(t, `data "aws_caller_identity" "me" {}`+fixture.CountedStep("step", "timestamp()")+
			fixture.Parameter("deployed", `"${data.aws_caller_identity.me.arn} ${plantimestamp()} ${terraform_data.step.id}"`))
		return o.SavedTrial(func() { o.Account.ExpireAt(stack.Action("PutParameter")) })
	}).WantMessage("1 of 2 approved changes are done; applying the other 1")
	value := string(o.State().Instances["aws_ssm_parameter.deployed"].Attributes["insecure_value"])
	fixture.WantEqual(t, "the parameter names the first session", strings.Contains(value, "/session-1 "), true)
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
		o := fixture.NewOnAWS(t, vpcWithDefaults)
		return o.SavedTrial(func() { o.Account.ExpireAt(stack.Action("DescribeNetworkAcls")) })
	}
	run := fixture.Stops(setUp(), "aws_vpc.main", "without reading all of its object")
	fixture.Scenario{Project: run.Trial.Project, T: t}.Follow(run.Result, "To go on")
	run.WantSame(setUp().Unbroken(), "exit code")
}

// The provider stores these only once it has read them back. The table of types lists the first, and not the second.
func TestUnrecordedAWSCreateIsNotSentAgain(t *testing.T) {
	type create struct{ resource, body, request string }
	fixture.InParallel(t, map[string]create{
		"listed":   {"aws_launch_template", `name_prefix = "app"`, "ec2 CreateLaunchTemplate"},
		"unlisted": {"aws_resiliencehub_resiliency_policy", resiliencyPolicy, "resiliencehub POST /create-resiliency-policy"},
	}, func(t *testing.T, c create) {
		setUp := func() (fixture.OnAWS, harness.Trial) {
			o := fixture.NewOnAWS(t, fmt.Sprintf("resource %q \"app\" {\n%s\n}", c.resource, c.body))
			made := func(r stack.AWSRequest) bool { return o.Account.Describe(r) == c.request }
			return o, o.Trial(func() { o.Account.ExpireAfter(made) }, "-auto-approve")
		}
		plain, trial := setUp()
		trial.Stuck()
		plain.Terraform("apply", "-auto-approve").WantCode(0)
		fixture.WantEqual(t, "made by plain Terraform", plain.Account.Landed()[c.request], 2)

		o, trial := setUp()
		trial.Mended().WantCode(1).WantMessage(c.resource+".app", "terraform import")
		fixture.WantEqual(t, "made", o.Account.Landed()[c.request], 1)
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
