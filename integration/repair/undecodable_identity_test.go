//go:build unix

package repair

import (
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// The topic waits for the role, so the first plan never reaches it, and its identity has another field.
const roleAndTopic = `
resource "aws_iam_role" "app" {
  name = "app"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_sns_topic" "news" {
  name = aws_iam_role.app.name
}
`

func TestUndecodableIdentityAfterDowngrade(t *testing.T) {
	t.Parallel()
	newer := harness.New(t, stack.Terraform)
	aws := newer.AWS()
	newer.ConnectAWS(aws, stack.AWS613)
	newer.Write("main.tf", roleAndTopic)
	newer.Terraform("apply", "-auto-approve").WantCode(0)
	stored, writes := newer.State(), aws.Landed()

	older := harness.New(t, stack.Terraform)
	for _, name := range []string{"AWS_ENDPOINT_URL", "HTTP_PROXY", "HTTPS_PROXY"} {
		older.Setenv(name, newer.Getenv(name))
	}
	for name, value := range aws.Session().Env() {
		older.Setenv(name, value)
	}
	older.ConnectAWS(aws, stack.AWS5)
	older.Write("main.tf", roleAndTopic)
	older.Write("terraform.tfstate", stored.Raw)
	older.Terraform("plan").WantCode(1).WantOutput(`failed to decode identity: unsupported attribute "account_id"`)

	older.Tfmend("plan", "-detailed-exitcode").WantCode(0).WantOutput("No changes").WantMessage(
		"aws_iam_role.app: its identity may be one that this version of the provider cannot decode",
		"aws_sns_topic.news: its identity",
		"the provider cannot decode an identity that another version stored (undecodable-identity); running plan again",
	)

	for address, was := range stored.Instances {
		fixture.WantEqual(t, address+" had an identity", len(was.Identity) > 0, true)
		was.Identity = nil
		fixture.WantEqual(t, address, older.State().Instances[address], was)
	}
	wantBackupOf(fixture.Scenario{Project: older, T: t}, stored)
	fixture.WantEqual(t, "writes to AWS", aws.Landed(), writes)
}
