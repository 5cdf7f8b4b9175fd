package rules

import (
	"strings"
	"testing"
)

func TestProviderFault(t *testing.T) {
	const hashicorp = "registry.terraform.io/hashicorp/"
	for _, c := range []struct{ source, version, fixed string }{
		{hashicorp + "kubernetes", "2.11.0", "2.13.0"},
		{hashicorp + "kubernetes", "2.13.0", ""},
		{hashicorp + "kubernetes", "2.38.0", "3.2.1"},
		{"registry.opentofu.org/hashicorp/kubernetes", "3.1.0", "3.2.1"},
		{hashicorp + "kubernetes", "3.2.1", ""},
		{hashicorp + "aws", "5.100.0", ""},
		{hashicorp + "aws", "6.8.0", "6.14.1"},
		{hashicorp + "aws", "6.14.0", `Identity"; fixed in 6.14.1`},
		{hashicorp + "aws", "6.14.1", ""},
		{hashicorp + "helm", "2.12.1", "the next plan omits it; fixed in 3.0.0"},
		{hashicorp + "helm", "3.1.1", "in the state, which may have expired; fixed in 3.1.2"},
		{hashicorp + "helm", "3.1.2", "no release up to 3.1.2 fixes it"},
		{hashicorp + "helm", "latest", ""},
		{"example.com/hashicorp/kubernetes", "2.38.0", ""},
	} {
		lines := strings.Join(ProviderFaults(map[string]string{c.source: c.version}), "\n")
		if (lines == "") != (c.fixed == "") || !strings.HasSuffix(lines, c.fixed) {
			t.Errorf("%s %s: got %q; want a fix in %q", c.source, c.version, lines, c.fixed)
		}
	}
}
