package rules

import (
	"testing"

	"tfmend/internal/tfplan"
)

func TestPluginCacheRace(t *testing.T) {
	const path = "/my cache/registry.terraform.io/acme/widget/1.0.0/linux_amd64/terraform-provider-widget_v1.0.0"
	busy := errorAt("", "Failed to install provider\nError while installing acme/widget v1.0.0: open\n"+path+":\ntext file busy")
	changed := errorAt("", "Required plugins are not installed\n- a.example/acme/widget: the cached package for "+
		"a.example/acme/widget 1.0.0 (in .terraform/providers) does not match any of the checksums recorded in the lock file")
	wantVerdict(t, PluginCache, true, busy, changed)
	wantVerdict(t, Unknown, false,
		errorAt("", "Failed to install provider\nthe current package for a/b 1.0.0 doesn't match any of the checksums"),
		errorAt("terraform_data.a", "local-exec provisioner error\nfork/exec "+path+": text file busy"))
	if got := BusyProvider(busy); got != path {
		t.Errorf("the busy provider is %q", got)
	}
	for cache, want := range map[bool]string{true: PluginCache, false: Unknown} {
		e := Run{Progress: &tfplan.Progress{}, PluginCache: cache}
		if v := (Set{}).ClassifyRun([]Diagnostic{changed}, e)[0]; v.Rule != want || v.Retry != cache {
			t.Errorf("with a cache %t: got %+v", cache, v)
		}
	}
}
