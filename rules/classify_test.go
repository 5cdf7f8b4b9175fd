package rules

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// errorAt builds a diagnostic whose summary is the first line of text.
func errorAt(address, text string) Diagnostic {
	summary, detail, _ := strings.Cut(text, "\n")
	return Diagnostic{Summary: summary, Detail: detail, Address: address}
}

// wantVerdict checks each error as it is, and with every word on a line of its own.
func wantVerdict(t *testing.T, rule string, retry bool, ds ...Diagnostic) {
	t.Helper()
	for _, d := range ds {
		wrapped := errorAt(d.Address, strings.Join(strings.Fields(d.Summary+" "+d.Detail), "\n"))
		for _, d := range []Diagnostic{d, wrapped} {
			if v := (Set{}).Classify(d); v.Rule != rule || v.Retry != retry || v.Address != d.Address {
				t.Errorf("%q: got %s (retry %t) at %q, want %s (retry %t)", d, v.Rule, v.Retry, v.Address, rule, retry)
				break
			}
		}
	}
}

var (
	rejectedToken = errorAt("kubernetes_secret.db", "Unauthorized")
	unsavedState  = errorAt("", "Failed to save state\nError saving state: disk quota exceeded")
	retryAnything = []Custom{{Name: "flaky", Match: regexp.MustCompile(".")}}
)

func TestSkippedRuleGivesUnknown(t *testing.T) {
	for skip, want := range map[string]string{CredentialExpiry: Unknown, "all": Unknown, HelmPending: CredentialExpiry} {
		v := Set{Skip: []string{skip}}.Classify(rejectedToken)
		if v.Rule != want || v.Retry != (want != Unknown) {
			t.Errorf("skipping %s: got %+v, want %s", skip, v, want)
		}
	}
}

func TestTeamRuleSeesUnwrappedText(t *testing.T) {
	set := Set{Custom: []Custom{{Name: "busy", Match: regexp.MustCompile(`failed try again later$`)}}}
	d := errorAt("acme_widget.a", "Call failed\ntry again\n  later")
	if v := set.Classify(d); v.Rule != "busy" || !v.Retry || v.Address != d.Address {
		t.Errorf("got %+v", v)
	}
	for _, skip := range []string{"busy", "all"} {
		set.Skip = []string{skip}
		if v := set.Classify(d); v.Rule != Unknown || v.Retry {
			t.Errorf("skipping %s: got %+v", skip, v)
		}
	}
}

func TestTeamRuleCannotRetryWhatIsUnsafe(t *testing.T) {
	for _, d := range []Diagnostic{
		unsavedState,
		errorAt("", "Failed to save state\nError saving state: Unauthorized"),
		errorAt("", "Error releasing the state lock\nError message: Unauthorized"),
		errorAt("", "Error releasing the state lock\nError message: EOF"),
		errorAt("aws_vpc.a", "Unexpected Identity Change"),
		errorAt("helm_release.a", "another operation (install/upgrade/rollback) is in progress"),
	} {
		for _, skip := range [][]string{nil, Names()} {
			if v := (Set{Skip: skip, Custom: retryAnything}).Classify(d); v.Retry {
				t.Errorf("%q, skipping %v: got %+v", d, skip, v)
			}
		}
	}
}

func TestUnsavedStateStopsEveryRetry(t *testing.T) {
	if vs := (Set{}).ClassifyAll([]Diagnostic{rejectedToken, rejectedToken}); !vs[0].Retry || !vs[1].Retry {
		t.Errorf("with the state saved: got %+v", vs)
	}
	for _, unsaved := range []Diagnostic{unsavedState, errorAt("", "Failed to save state\nError saving state: Unauthorized")} {
		for _, skip := range [][]string{nil, {StateNotSaved}} {
			vs := Set{Skip: skip}.ClassifyAll([]Diagnostic{rejectedToken, unsaved})
			if len(vs) != 2 || vs[0].Rule != CredentialExpiry || vs[0].Retry || vs[1].Retry {
				t.Errorf("%q, skipping %v: got %+v", unsaved, skip, vs)
			}
		}
	}
}

func FuzzClassify(f *testing.F) {
	f.Add("Unauthorized", "", `module.a["x.y"].helm_release.b[0]`)
	f.Add("Failed to save state", `body: "{\"message\":\"token expired\"}" it's`, "")
	f.Add("Unexpected Identity Change", `Current Identity: cty.ObjectVal(map[string]cty.Value{"a":cty.NullVal(cty.String)}) New Identity: tftypes.Object[]<"a":"\`, "a.b")
	f.Fuzz(func(t *testing.T, summary, detail, address string) {
		v := Set{}.Classify(Diagnostic{summary, detail, address})
		if v.Rule != Unknown && (!slices.Contains(Names(), v.Rule) || v.Advice == "") {
			t.Errorf("malformed verdict %+v", v)
		}
		if v.Retry && !slices.Contains([]string{CredentialExpiry, NullIdentity, UndecodableIdentity, DefaultSecret, FlakyDownload, TransientNetwork, PluginCache}, v.Rule) {
			t.Errorf("%s must not retry", v.Rule)
		}
		if wrapped := (Set{}).Classify(Diagnostic{"", strings.ReplaceAll(summary+" "+detail, " ", "\n "), address}); wrapped != v {
			t.Errorf("wrapping changed %+v to %+v", v, wrapped)
		}
		if v := (Set{}).Classify(Diagnostic{"local-exec provisioner error", summary + detail, address}); v.Rule != Unknown {
			t.Errorf("a provisioner's output gave %+v", v)
		}
	})
}

func TestTeamRuleMayHaveABuiltInRulesName(t *testing.T) {
	d := errorAt("aws_vpc.a", "the gateway is busy")
	for _, name := range append(Names(), cannotKeep.Name) {
		set := Set{Custom: []Custom{{Name: name, Match: regexp.MustCompile("busy")}}}
		if v := set.Classify(d); v.Rule != "team."+name || !v.Retry || Named(v.Rule).Asks != Renewal {
			t.Errorf("%s: got %+v", name, v)
		}
		if set.Skip = []string{name}; set.Classify(d).Retry {
			t.Errorf("%s is skipped, and still retries", name)
		}
	}
}
