package resume

import (
	"testing"

	"tfmend/wrapper/internal/config"
)

func TestMergedStopsApplyOnceAndLast(t *testing.T) {
	untaint, apply := Option{"To keep it", "untaint a"}, Option{"Then", "apply"}
	got := merge(Stop{Cause: "one", Next: []Option{untaint, apply}}, nil,
		Stop{Cause: "two", Next: []Option{{"If it exists", "import b"}, untaint, apply}})
	const want = "one.\n  Also, two\n  To keep it:    untaint a\n  If it exists:  import b\n  Then:          apply"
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
