package rules

import (
	"cmp"
	"fmt"
	"testing"
)

func TestCutUpdateIsCompleted(t *testing.T) {
	const (
		parameter, function, group = "aws_ssm_parameter", "aws_lambda_function", "aws_security_group"

		readBack = "reading SSM Parameter metadata (a): x"
		first    = `"version":1,"value_wo_version":1`
		sent     = `"version":null,"value_wo_version":2`
		arrived  = `"version":2,"value_wo_version":1`

		waiting = "waiting for Lambda Function (a) configuration update: x"
		slow    = `"publish":true,"version":"1","timeout":1`
		slower  = `"publish":true,"version":"1","timeout":2`
		owed    = `"publish":false,"version":"1","timeout":2`
		limit   = "setting Lambda Function (a) concurrency: operation error Lambda: PutFunctionConcurrency, x"
	)
	for name, c := range map[string]struct {
		resource, failure string
		// want is empty if the object is to stay as it was found.
		old, sent, found, want string
	}{
		"it landed":              {parameter, readBack, first, sent, arrived, `"version":2,"value_wo_version":2`},
		"its tags were unread":   {parameter, "listing tags for SSM Parameter (a): x", first, sent, arrived, `"version":2,"value_wo_version":2`},
		"its write was refused":  {parameter, "updating SSM Parameter (a): x", first, sent, arrived, ""},
		"another read failed":    {parameter, "reading KMS Key (a): x", first, sent, arrived, ""},
		"the server shows none":  {parameter, readBack, first, sent, first, ""},
		"the input was added":    {parameter, readBack, `"version":1`, sent, `"version":2`, ""},
		"the input was removed":  {parameter, readBack, first, `"value_wo_version":null`, arrived, ""},
		"the type has no traits": {group, "reading Security Group (a): x", first, sent, arrived, ""},

		"cut off in a wait":           {function, waiting, slow, slower, slower, owed},
		"cut off at the last write":   {function, "operation error Lambda: PublishVersion, x", slow, slower, slower, owed},
		"cut off in between":          {function, limit, slow, slower, slower, owed},
		"another has published":       {function, waiting, slow, slower, `"publish":true,"version":"2"`, `"publish":false,"version":"2"`},
		"the last write landed":       {function, "waiting for Lambda Function (a) version publish: x", slow, slower, slower, ""},
		"nothing was to be published": {function, limit, slow, slow + `,"layers":[],"tags":{"a":"b"}`, slow, ""},
		"no write was left":           {function, "reading Lambda Function (a): x", slow, slower, slower, ""},
	} {
		address := c.resource + ".a"
		stateOf := func(attributes string) *State {
			s, err := ParseStateText(fmt.Sprintf(`{"version":4,"serial":1,"resources":[{"mode":"managed","type":%q,`+
				`"name":"a","instances":[{"attributes":{%s}}]}]}`, c.resource, attributes))
			if err != nil {
				t.Fatal(err)
			}
			return s
		}
		var progress Progress
		progress.Start(address, Update)
		base := stateOf(c.found)
		errs := []Diagnostic{{Address: address, Summary: c.failure}}
		for _, update := range stateOf(c.sent).CutUpdates(stateOf(c.old), &progress, errs) {
			update.Complete(base)
		}
		if got, want := base.Find(address).Attribute("").Raw, "{"+cmp.Or(c.want, c.found)+"}"; got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
