package rules

import "testing"

func TestCreateThatStoredNothing(t *testing.T) {
	const expired = "https response error StatusCode: 403, api error ExpiredTokenException: The security token has expired"
	for _, c := range []struct {
		kind, text  string
		madeNothing bool
	}{
		{"aws_sns_platform_application", "creating application: operation error SNS: CreatePlatformApplication, " + expired, true},
		{"aws_sns_platform_application", "creating application: operation error SNS: GetPlatformApplicationAttributes, " + expired, false},
		{"aws_bedrock_guardrail_version", "creating version (arn:aws:bedrock:eu-west-1:1:guardrail/a): While waiting, " + expired, false},
		{"aws_launch_template", "creating template: operation error EC2: CreateLaunchTemplate, " + expired, true},
		{"aws_iam_role", "creating IAM Role (a): operation error IAM: PutRolePolicy, " + expired, false},
		{"google_compute_network", "Error creating Network: googleapi: Error 401: Request had invalid credentials", true},
		{"google_compute_network", "Error waiting to create Network: googleapi: Error 401", false},
		{"google_compute_network", "Error creating Network: googleapi: Error 503: try again", false},
		{"azurerm_subnet", "checking for presence of existing Subnet: unexpected status 401", true},
		{"azurerm_subnet", "creating Subnet: polling after CreateOrUpdate: unexpected status 401", false},
		{"other_thing", "creating thing: reading it back: 401", false},
		{"helm_release", "Kubernetes cluster unreachable: the server has asked for the client to provide credentials", false},
		{"other_thing", "Unauthorized", false},
		{"aws_launch_template", "creating template: operation error EC2: ModifyLaunchTemplate, " + expired, false},
		{"other_thing", "creating thing: updating its labels: 401", false},
		{"other_thing", "creating thing: getting its operation: 401", false},
		{"azurerm_subnet", "creating Subnet: Future#WaitForCompletion: StatusCode=401", false},
	} {
		errs := []Diagnostic{{Summary: c.text, Address: c.kind + ".a"}}
		if got := MadeNothing(errs, c.kind+".a"); got != c.madeNothing {
			t.Errorf("%s: %q made nothing: got %t", c.kind, c.text, got)
		}
	}
	if MadeNothing(nil, "other_thing.a") {
		t.Error("a create with no error was taken to have made nothing")
	}
}

func TestUpdateThatWroteNothing(t *testing.T) {
	const refused = "updating: operation error SSM: PutParameter, api error ExpiredTokenException"
	for _, c := range []struct {
		kind, text string
		want       bool
	}{
		{"aws_ssm_parameter", refused, true},
		{"aws_db_instance", refused, false}, // an earlier write may have landed
		{"helm_release", "could not get server version from Kubernetes", true},
		{"kubernetes_secret", "Unauthorized", false},
	} {
		if got := UpdatedNothing([]Diagnostic{{Summary: c.text, Address: c.kind + ".a"}}, c.kind+".a"); got != c.want {
			t.Errorf("%s: %q wrote nothing: got %t", c.kind, c.text, got)
		}
	}
}

func TestRefusedAtApply(t *testing.T) {
	for detail, want := range map[string]string{
		"When expanding the plan for a_b.c to include new values\nlearned so far during apply":   "a_b.c",
		"When expanding the plan for\nmodule.m[\"x y\"].a_b.c[0] to include\nnew values learned": `module.m["x y"].a_b.c[0]`,
		"When applying changes to a_b.c, provider produced an unexpected new value":              "",
	} {
		d := Diagnostic{Summary: "Provider produced inconsistent final plan", Detail: detail}
		if got := RefusedAtApply(d); got != want {
			t.Errorf("got %q, want %q from %q", got, want, detail)
		}
	}
}
