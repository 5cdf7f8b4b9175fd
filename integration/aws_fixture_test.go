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
