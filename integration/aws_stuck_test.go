//go:build unix

package integration

import (
	"testing"

	"tfmend/integration/internal/harness"
)

func TestPlainTerraformIsStuckWhenAnAWSSessionEnds(t *testing.T) {
	t.Parallel()
	o := newOnAWS(t, harness.AWSStack).withS3State()
	o.savedTrial(o.after("CreateVpc")).Stuck().WantOutput("Failed to persist state", "Error releasing the state lock")

	wantEqual(t, "the state is locked", o.aws.Locked(), true)
	wantEqual(t, "VPCs made", o.aws.Landed()["ec2 CreateVpc"], 1)
	unsaved := o.ParseState(o.Read("errored.tfstate"))
	wantEqual(t, "the VPC is tainted", unsaved.Instances["aws_vpc.main"].Tainted(), true)
	o.Terraform("apply", "-auto-approve").WantCode(1).WantOutput("Error acquiring the state lock")
}
