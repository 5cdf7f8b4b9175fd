//go:build unix

package commands

import (
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

type printedExpiry struct {
	Name    string
	Expires time.Time
}

func TestDoctorChecksTheRefreshCommand(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	doctor := func(command string, args ...string) harness.Result {
		p.Setenv("TFMEND_REFRESH_COMMAND", command)
		return p.Tfmend(append([]string{"mend", "doctor"}, args...)...).WantHidden("hunter2")
	}
	doctor("hunter2-login --export").WantCode(1).WantOutput("a program that does not exist")
	doctor("", "-refresh").WantCode(1).WantOutput("no TFMEND_REFRESH_COMMAND")

	const keys = `echo >ran; echo '{"Version": 1, "AccessKeyId": "hunter2", "SecretAccessKey": "hunter2", ` +
		`"Expiration": "`
	doctor(keys + `2999-01-02T15:04:05Z"}'`).WantCode(0).WantOutput("mend doctor -refresh")
	p.Setenv("TFMEND_OBSERVE", "1")
	doctor(keys+`2999-01-02T15:04:05Z"}'`, "-refresh").WantCode(0).WantOutput("because TFMEND_OBSERVE")
	fixture.WantEqual(t, "the command ran", p.Exists("ran"), false)

	p.Unsetenv("TFMEND_OBSERVE")
	doctor(keys+`2999-01-02T15:04:05Z"}'`, "-refresh").WantCode(0).
		WantOutput("printed AWS keys", "runs out at 2999-01-02")
	doctor(keys+`2001-01-02T15:04:05Z"}'`, "-refresh").WantCode(1).WantOutput("ran out at 2001-01-02")
	doctor("echo hunter2", "-refresh").WantCode(1).WantOutput("not KEY=value")
	doctor("echo hunter2 >&2; false", "-refresh").WantCode(1).WantOutput("TFMEND_REFRESH_COMMAND failed")
}

func TestDoctorSaysWhenCredentialsRunOut(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	end := time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	p.Setenv("AWS_CREDENTIAL_EXPIRATION", end.Format(time.RFC3339))
	p.Setenv("KUBE_TOKEN", stack.EKSToken(end.Add(-2*time.Hour)))
	p.Tfmend("mend", "doctor").WantCode(0).WantHidden(p.Getenv("KUBE_TOKEN")).
		WantOutput("the AWS session runs out at "+end.Format(time.RFC3339), "the token in KUBE_TOKEN ran out at")

	printed := fixture.JSONLines[printedCheckup](t, p.Tfmend("mend", "doctor", "-json"))[0]
	fixture.WantEqual(t, "the credentials", printed.Credentials,
		[]printedExpiry{{"AWS_CREDENTIAL_EXPIRATION", end}, {"KUBE_TOKEN", end.Add(-2 * time.Hour)}})

	p.Setenv("AWS_CREDENTIAL_EXPIRATION", "2001-01-02T15:04:05Z")
	p.Tfmend("mend", "doctor").WantCode(1).WantOutput("sign in again")
}
