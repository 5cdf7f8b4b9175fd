package relay

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
)

// helmBlock is the call that configures version 2 of the helm provider.
func helmBlock(t *testing.T, kubernetes ...map[string]string) configureCall {
	block, err := msgpack.Marshal(map[string]any{"kubernetes": append([]map[string]string{}, kubernetes...)})
	if err != nil {
		t.Fatal(err)
	}
	return configureCall{appendField(nil, configField, appendField(nil, msgpackField, block))}
}

func TestATokenIsTakenOnlyIfItIsClearWhoseItIs(t *testing.T) {
	const source, host = "hashicorp/helm", "https://one"
	block := func(host, ca, token string) configureCall {
		return helmBlock(t, map[string]string{"host": host, "cluster_ca_certificate": ca, "token": token, "proxy_url": ""})
	}
	own := block(host, "ca", "renewed")
	for name, c := range map[string]struct {
		blocks []configureCall
		want   string
	}{
		"one block":                   {[]configureCall{own}, "renewed"},
		"two with the same token":     {[]configureCall{own, own}, "renewed"},
		"another cluster":             {[]configureCall{block("https://two", "ca", "other"), own}, "renewed"},
		"a block with no cluster":     {[]configureCall{own, helmBlock(t)}, "renewed"},
		"another token":               {[]configureCall{own, block(host, "ca", "admin")}, "different tokens"},
		"an empty token beside admin": {[]configureCall{block(host, "ca", ""), block(host, "ca", "admin")}, "different tokens"},
		"another CA beside admin":     {[]configureCall{block(host, "new", "a"), block(host, "ca", "admin")}, "different tokens"},
		"another CA":                  {[]configureCall{block(host, "new", "a")}, "another host or CA"},
	} {
		plan := newSecondPlan(connection{source: source, host: host, ca: "ca"}, nil, func() {})
		plan.hear(answer{Blocks: len(c.blocks)})
		for _, call := range c.blocks {
			_, _ = plan.configure(t.Context(), &provider{Package: Package{Source: source}}, call) // the last call always fails
		}
		plan.hear(answer{Ended: true})
		if d := <-plan.decided; !strings.Contains(fmt.Sprint(d.token, d.err), c.want) {
			t.Errorf("%s: got %q and %v, want %q", name, d.token, d.err, c.want)
		}
	}
}
