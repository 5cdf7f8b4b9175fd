package rules

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"tfmend/internal/tfstate"
)

func undecodable(field string) Diagnostic {
	return errorAt("", fmt.Sprintf("failed to decode identity: unsupported attribute %q. The provider's words.", field))
}

func TestUndecodableIdentityIsRecognised(t *testing.T) {
	wantVerdict(t, UndecodableIdentity, true, undecodable("account_id"))
	wantVerdict(t, Unknown, false,
		errorAt("", "local-exec provisioner error\n"+undecodable("arn").Summary),
		errorAt("", `Failed to decode resource from state: unsupported attribute "region"`),
	)
}

func TestUndecodableIdentitiesGoWithThoseNotReached(t *testing.T) {
	resource := func(module, typ, instance string) string {
		provider, _, _ := strings.Cut(typ, "_")
		return fmt.Sprintf(`{"module": %q, "mode": "managed", "type": %q, "name": "a",
			"provider": "provider[\"example.com/acme/%s\"]", "instances": [{%s}]}`, module, typ, provider, instance)
	}
	const after = `"dependencies": ["module.net.aws_subnet.a"]`
	text := `{"version": 4, "serial": 1, "resources": [` + strings.Join([]string{
		resource("module.net[0]", "aws_subnet", `"index_key": "x", "identity": {"account_id": "1"}`),
		resource("", "aws_sns_topic", `"identity": {"arn": "a"}, `+after),
		resource("", "aws_route", after),
		resource("", "aws_sqs_queue", `"identity": {"url": "u"}, "attributes": {"account_id": "1"}`),
		resource("", "kubernetes_pod", `"identity": {"name": "p"}, `+after),
	}, ",") + `]}`
	for name, c := range map[string]struct {
		set  Set
		errs []Diagnostic
		want []string
	}{
		"an error": {
			Set{}, []Diagnostic{undecodable("account_id")},
			[]string{`module.net[0].aws_subnet.a["x"]`, "aws_sns_topic.a"},
		},
		"two fields": {
			Set{}, []Diagnostic{undecodable("arn"), undecodable("url")},
			[]string{"aws_sns_topic.a", "aws_sqs_queue.a"},
		},
		"another field": {Set{}, []Diagnostic{undecodable("zone")}, nil},
		"no error":      {Set{}, nil, nil},
		"turned off":    {Set{Skip: []string{UndecodableIdentity}}, []Diagnostic{undecodable("arn")}, nil},
	} {
		state, err := tfstate.ParseText(text)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, e := range c.set.Repair(state, c.errs) {
			got = append(got, e.Address)
		}
		removed := strings.Count(text, `"identity"`) - strings.Count(string(state.Bytes()), `"identity"`)
		if !slices.Equal(got, c.want) || removed != len(c.want) {
			t.Errorf("%s: edited %q and removed %d identities, want %q", name, got, removed, c.want)
		}
	}
}
