//go:build unix

package retry

import (
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
)

func TestPlainTerraformIsStuckWhenAnAWSSessionEnds(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnAWS(t, harness.AWSStack).WithS3State()
	o.SavedTrial(o.After("CreateVpc")).Stuck().WantOutput("Failed to persist state", "Error releasing the state lock")

	fixture.WantEqual(t, "the state is locked", o.Account.Locked(), true)
	fixture.WantEqual(t, "VPCs made", o.Account.Landed()["ec2 CreateVpc"], 1)
	unsaved := o.ParseState(o.Read("errored.tfstate"))
	fixture.WantEqual(t, "the VPC is tainted", unsaved.Instances["aws_vpc.main"].Tainted(), true)
	o.Terraform("apply", "-auto-approve").WantCode(1).WantOutput("Error acquiring the state lock")
}
