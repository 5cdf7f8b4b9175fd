//go:build unix

package main

import (
	"fmt"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func endedSession() {
	heading("4. An AWS session ends in the middle of the creates, and plain Terraform is stuck")
	p, aws := endSessionAfterVPC(plain)
	plain(p, "apply", "saved").WantCode(1).WantOutput("Failed to persist state")
	observe("the state is left locked", fmt.Sprint(aws.Locked()), "true")
	unsaved := p.ParseState(p.Read("errored.tfstate"))
	vpc := unsaved.Instances["aws_vpc.main"]
	observe("the VPC is only in errored.tfstate, and tainted", fmt.Sprint(vpc.Tainted()), "true")
	note("signing in again does not help")
	aws.SignIn()
	plain(p, "apply", "-auto-approve").WantCode(1).WantOutput("Error acquiring the state lock")

	heading("   The same commands through tfmend, with TFMEND_REFRESH_COMMAND set")
	p, aws = endSessionAfterVPC(mended)
	p.Setenv("TFMEND_REFRESH_COMMAND", aws.RefreshCommand())
	mended(p, "apply", "saved").WantCode(0).WantOutput("tfmend: ")
	observe("the state is left locked", fmt.Sprint(aws.Locked()), "false")
	observe("every write that AWS carried out", fmt.Sprint(aws.Landed()),
		"map[dynamodb CreateTable:1 ec2 CreateSubnet:1 ec2 CreateVpc:1 iam CreateRole:1 ssm PutParameter:1]")
	aws.SignIn()
	plain(p, "plan", "-detailed-exitcode").WantCode(0)
}

// endSessionAfterVPC plans five creates on the s3 backend, and arranges for the
// session to end as soon as AWS has made the VPC.
func endSessionAfterVPC(run func(*harness.Project, ...string) harness.Result) (*harness.Project, *harness.AWS) {
	p := harness.New(demo, stack.Terraform)
	aws := p.AWS()
	p.ConnectAWS(aws, stack.AWS)
	p.S3State(aws)
	p.Write("main.tf", harness.AWSStack)
	p.Init()
	run(p, "plan", "-out=saved").WantCode(0)
	aws.ExpireAfter(stack.Action("CreateVpc"))
	note("the session will end just after CreateVpc")
	return p, aws
}
