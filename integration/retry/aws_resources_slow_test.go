//go:build unix && faults

package retry

import (
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A refresh does not read an object's content, but its version shows whether it was sent.
func TestUploadIsSentOnceWhetherOrNotItLanded(t *testing.T) {
	t.Parallel()
	upload := func(r stack.AWSRequest) bool { return r.Write }
	setUp := func(expire func(*stack.AWSGateway, stack.AWSMatch) func()) harness.Trial {
		o := fixture.NewOnAWS(t, `variable "n" { default = 1 }`+fixture.VersionedObject)
		o.Terraform("apply", "-auto-approve").WantCode(0)
		return o.SavedTrial(func() { expire(o.Account.AWSGateway, upload) }, "-var=n=2")
	}
	want := setUp(nil).Unbroken()
	landed := fixture.Stops(setUp((*stack.AWSGateway).ExpireAfter), "aws_s3_object.it", "no longer as it was")
	fixture.WantEqual(t, "uploads", len(landed.Landed()), 1)
	setUp((*stack.AWSGateway).ExpireAt).Mended().WantSame(want).WantApplies(2)
}

func TestAWSTableKeepsWhatWasWrittenMeanwhile(t *testing.T) {
	t.Parallel()
	const key = `{"id": {"S": "order-1"}}`
	var o fixture.OnAWS
	setUp := func() harness.Trial {
		o = fixture.NewOnAWS(t, harness.AWSTable)
		aws := o.Account
		aws.After(stack.NthAWS(1, stack.Action("CreateTable")), func() {
			if _, err := aws.DynamoDB("PutItem", `{"TableName": "app", "Item": `+key+`}`); err != nil {
				t.Error(err)
			}
		})
		return o.Trial(o.After("CreateTable"), "-auto-approve")
	}
	setUp().Stuck()
	fixture.WantEqual(t, "plain Terraform's next plan", o.Pending(), map[string]string{"aws_dynamodb_table.app": "replace"})

	harness.Oracle(setUp).WantMessage("aws_dynamodb_table.app", "keeping it")
	item, err := o.Account.DynamoDB("GetItem", `{"TableName": "app", "Key": `+key+`}`)
	fixture.WantEqual(t, "the item is there", err == nil && strings.Contains(item, "order-1"), true)
}

const securityGroup = `
resource "aws_security_group" "closed" {
  name = "closed"
}
`

// AWS opens a new group to all outgoing traffic, and the create then revokes that.
func TestTaintedSecurityGroupIsReplacedNotKept(t *testing.T) {
	t.Parallel()
	var o fixture.OnAWS
	setUp := func() harness.Trial {
		o = fixture.NewOnAWS(t, securityGroup)
		return o.SavedTrial(o.After("CreateSecurityGroup"))
	}
	open := func() bool {
		o.Terraform("apply", "-refresh-only", "-auto-approve").WantCode(0)
		egress := o.State().Instances["aws_security_group.closed"].Attributes["egress"]
		return strings.Contains(string(egress), "0.0.0.0/0")
	}
	setUp().Stuck()
	o.Terraform("untaint", "aws_security_group.closed").WantCode(0)
	fixture.WantEqual(t, "an untainted group is open", open(), true)
	fixture.WantEqual(t, "its next plan", o.Pending(), map[string]string{})

	harness.Oracle(setUp, "landed ec2 CreateSecurityGroup", "landed ec2 DeleteSecurityGroup").
		WantMessage("aws_security_group.closed", "replacing it")
	fixture.WantEqual(t, "the replaced group is open", open(), false)
}
