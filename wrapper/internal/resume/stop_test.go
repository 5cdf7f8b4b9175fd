package resume

import (
	"testing"

	"tfmend/internal/tfplan"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/inputs"
	"tfmend/wrapper/internal/plantest"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/trace"
)

func TestMergedStopsApplyOnceAndLast(t *testing.T) {
	r := runner{Job{Terraform: &tfcli.Client{}}, &inputs.Approved{Config: plantest.Must(trace.Load(config.Sources{"": {}}))}}
	a := &attempt{changes: changes{{Change: tfplan.Change{Address: "t.a"}, status: tainted}}}
	got := advise(r, a, merge(stopFor([]string{"t.a"}, "create", "%s failed", ""), nil,
		stopFor([]string{"t.b", "t.c"}, "create", "%s failed", "", option{"If it exists", "import t.b"})))
	const want = `1 create failed.
  Also, 2 creates failed
  If it exists:                   import t.b
  To keep it, if it is complete:  terraform untaint t.a
  Then:                           terraform apply
  Resources: t.a, t.b, t.c`
	if got.Error() != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if err := merge(nil, nil); err != nil {
		t.Errorf("no stop gave %v", err)
	}
}

func TestChangedDestination(t *testing.T) {
	for name, c := range map[string]struct {
		argument        string
		before, printed config.Env
		want            string
	}{
		"only keys":             {printed: config.Env{"AWS_ACCESS_KEY_ID=new"}},
		"the same region":       {before: config.Env{"AWS_REGION=a"}, printed: config.Env{"AWS_REGION=a", "AWS_DEFAULT_REGION=a"}},
		"another region":        {before: config.Env{"AWS_REGION=a"}, printed: config.Env{"AWS_REGION=b"}, want: "AWS_REGION"},
		"over a profile's":      {printed: config.Env{"AWS_REGION=b"}, want: "AWS_REGION"},
		"under the block's own": {argument: "region", printed: config.Env{"AWS_REGION=b"}},
		"another provider's":    {printed: config.Env{"GOOGLE_PROJECT=b"}},
	} {
		if got := changedDestination("aws", map[string]bool{c.argument: true}, c.before, c.printed); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
