package addr

import (
	"slices"
	"testing"
)

func TestAddresses(t *testing.T) {
	for _, c := range []struct {
		address, typ, resource string
		managed                bool
	}{
		{"helm_release.app", "helm_release", "helm_release.app", true},
		{"module.helm_release.aws_iam_role.r", "aws_iam_role", "module.helm_release.aws_iam_role.r", true},
		{`module.a["x.y]"].data.aws_region.r[ 0 ]`, "aws_region", "module.a.data.aws_region.r", false},
		{"ephemeral.random_password.p", "random_password", "ephemeral.random_password.p", false},
		{"module.data[1].terraform_data.data", "terraform_data", "module.data.terraform_data.data", true},
		{"module.a", "", "module.a", false},
		{"a.b.", "", "", false},
		{`a.b["open`, "", "", false},
		{"word", "", "", false},
	} {
		if typ, resource, managed := Type(c.address), Resource(c.address), Managed(c.address); typ != c.typ || resource != c.resource || managed != c.managed {
			t.Errorf("%s: got %q, %q, %v", c.address, typ, resource, managed)
		}
	}
}

func TestAKeySurvivesQuoting(t *testing.T) {
	for _, key := range []string{"", "a b: c", `q"\`, "${x} %{y}", "\n\x01é\U000e0001"} {
		address := "a.b" + QuoteKey(key)
		if got := Parse(address); !slices.Equal(got, []Part{{"a.b", key, true}}) {
			t.Errorf("%s: got %v", address, got)
		}
		if got, rest := Cut(address + ": Creating..."); got != address || rest != ": Creating..." {
			t.Errorf("%s: cut into %q and %q", address, got, rest)
		}
	}
}

func TestProviders(t *testing.T) {
	p, source, ok := ParseProvider(`module.a.provider["example.com/x/helm"].blue["k"]`)
	if !ok || p != (Provider{"module.a", "helm", "blue"}) || source != "example.com/x/helm" {
		t.Errorf("got %v, %q, %v", p, source, ok)
	}
	if _, _, ok := ParseProvider(`module.provider["x/y"].a.b`); ok {
		t.Error("a module called provider was taken for a provider")
	}
}
