package rules

import "testing"

func TestUnrecordedGoesByWhatFailed(t *testing.T) {
	const read = ": operation error EC2: DescribeThings, api error ExpiredToken"
	for _, c := range []struct {
		resource, summary string
		want              bool
	}{
		{"aws_iam_role", "creating IAM Role (a): operation error IAM: PutRolePolicy, api error ExpiredToken", true},
		{"aws_iam_role", "creating IAM Role (a): operation error IAM: CreateRole, api error ExpiredToken", false},
		{"aws_iam_role", "operation error IAM:\nCreateRole, get identity: operation error SSO: GetRoleCredentials, x", false},
		{"aws_iam_role", "creating IAM Role (a): ExpiredToken", false},
		{"aws_route", "reading Route" + read, false},

		{"aws_some_policy", "waiting for creation AWS Some Policy" + read, true},
		{"aws_some_policy", "waiting for Some Policy (arn:aws:some) create" + read, true},
		{"aws_some_policy", "reading Some Policy (a)" + read, true},
		{"aws_some_policy", "creating Some Policy (a)" + read, false},
		{"aws_some_policy", "reading Some Policy Store (a)" + read, false},
		{"aws_security_group_rule", "reading Security Group (sg-1)" + read, false},
		{"aws_default_security_group", "reading Default Security Group" + read, false},
		{"aws_volume_attachment", "reading EBS Volume Attachment (a)" + read, false},
		{"other_policy", "reading Some Policy (a): Unauthorized", false},
	} {
		if got := Unrecorded(Diagnostic{Address: c.resource + ".a", Summary: c.summary}); got != c.want {
			t.Errorf("%s, %q: unrecorded is %t, want %t", c.resource, c.summary, got, c.want)
		}
	}
}

func TestRefusedWrite(t *testing.T) {
	for summary, want := range map[string]string{
		"starting EC2 Instance (i-1): operation error EC2: StartInstances, api error RequestExpired":    "StartInstances",
		"operation error Elastic Load Balancing v2:\nModifyListener, api error ExpiredToken":            "ModifyListener",
		"waiting for it: operation error EC2: DescribeInstances, api error RequestExpired":              "",
		"operation error S3: HeadObject, get identity: operation error STS: AssumeRole, api error Late": "",
		"Unauthorized": "",
	} {
		if got := RefusedWrite(Diagnostic{Summary: summary}); got != want {
			t.Errorf("%q: got %q, want %q", summary, got, want)
		}
	}
}
