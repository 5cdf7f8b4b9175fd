//go:build unix

package integration

import (
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// onAWS is a project with an AWS account of its own, and a refresh command.
type onAWS struct {
	*harness.Project
	aws *harness.AWS
}

func newOnAWS(t *testing.T, config string) onAWS {
	p := harness.New(t, stack.Terraform)
	o := onAWS{p, p.AWS()}
	p.ConnectAWS(o.aws, stack.AWS)
	p.Setenv("TFMEND_REFRESH_COMMAND", o.aws.RefreshCommand())
	p.Write("main.tf", config)
	return o
}

// withS3State moves the project to the s3 backend.
func (o onAWS) withS3State() onAWS {
	o.S3State(o.aws)
	o.Init()
	return o
}

// trial is an apply with the given arguments. When it has ended, the project
// signs in again, so that the test can read the state.
func (o onAWS) trial(expire func(), args ...string) harness.Trial {
	return harness.Trial{
		Project: o.Project, Servers: []harness.Server{o.aws}, Expire: expire,
		Launch: func(program string) harness.Result {
			defer o.aws.SignIn()
			return o.Run(o.Command(program, append([]string{"apply"}, args...)...))
		},
	}
}

// savedTrial saves a plan with the given arguments, and is the apply of it.
func (o onAWS) savedTrial(expire func(), args ...string) harness.Trial {
	o.Terraform(append([]string{"plan", "-out=saved"}, args...)...).WantCode(0)
	return o.trial(expire, "saved")
}

// after is an expiry that comes as soon as the first request for an action has landed.
func (o onAWS) after(action string) func() {
	return func() { o.aws.ExpireAfter(stack.Action(action)) }
}

// awsStack is five resources, of which the subnet waits for the VPC.
const awsStack = `
resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
}

resource "aws_subnet" "a" {
  vpc_id            = aws_vpc.main.id
  cidr_block        = "10.0.1.0/24"
  availability_zone = "eu-west-1a"
}

resource "aws_iam_role" "app" {
  name = "app"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_ssm_parameter" "subnet" {
  name  = "subnet"
  type  = "String"
  value = aws_subnet.a.id
}
` + awsTable

const awsTable = `
resource "aws_dynamodb_table" "app" {
  name         = "app"
  billing_mode = "PAY_PER_REQUEST"
  hash_key     = "id"
  attribute {
    name = "id"
    type = "S"
  }
}
`
