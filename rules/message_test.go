package rules

import "testing"

func TestKindOfAddress(t *testing.T) {
	for _, c := range []struct {
		address, kind string
	}{
		{"helm_release.app", "helm_release"},
		{`module.data["a.b\"].c"].module.x[0].aws_vpc.main["data.helm_release.y"]`, "aws_vpc"},
		{"module.m.data.kubernetes_secret.s", "kubernetes_secret"},
		{`module.m.provider["example.com/acme/kubectl"].east`, "kubectl"},
		{"", ""},
	} {
		if kind := kindOfAddress(c.address); kind != c.kind {
			t.Errorf("%s: got %q", c.address, kind)
		}
	}
}

func TestWithoutNames(t *testing.T) {
	for text, want := range map[string]string{
		`can't read "a b": it isn't there`:      `can't read "": it isn't there`,
		`creating Queue (a b): denied (403)`:    `creating Queue (): denied (403)`,
		`{"name":"a","message":"b"}`:            `{"name":"","message":"b"}`,
		`body: "{\"error\":\"a\"}" after "b"`:   `body: "{"error":"a"}" after ""`,
		`cut at "a b`:                           `cut at "a b`,
		`locked Lock Info: Info: token expired`: `locked`,
	} {
		if got := withoutNames(text, isOAuthRefusal); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
