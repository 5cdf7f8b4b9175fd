package rules

import (
	"testing"

	"tfmend/internal/tfstate"
)

const ctyNullField = `cty.NullVal(cty.String)`

func ctyIdentity(region, name string) string {
	return `cty.ObjectVal(map[string]cty.Value{"name":` + name + `, "region":` + region + `})`
}

func tftypesIdentity(region, name string) string {
	return `tftypes.Object["name":tftypes.String, "region":tftypes.String]<"name":tftypes.String<` + name + `>, "region":tftypes.String<` + region + `>>`
}

func identityError(stored, found string) Diagnostic {
	return errorAt("acme_queue.jobs", "Unexpected Identity Change\nThe provider's words.\n\nCurrent Identity: "+stored+"\n\nNew Identity: "+found)
}

func TestOnlyNullFieldsDiffer(t *testing.T) {
	const eu, jobs = `cty.StringVal("eu")`, `cty.StringVal("jobs, \"x\" })")`
	null, full := ctyIdentity(ctyNullField, ctyNullField), ctyIdentity(eu, jobs)
	wantVerdict(t, NullIdentity, true,
		identityError(null, full),
		identityError(ctyIdentity(eu, ctyNullField), full),
		identityError(null[:50]+"\n"+null[50:], full),
		identityError(tftypesIdentity("null", "null"), tftypesIdentity(`"eu"`, `"a>b"`)),
		errorAt("a.b", "Unexpected Identity Change: on update. Planned Identity: "+null+" New Identity: "+full),
		errorAt("a.b", "it unexpectedly returned a different identity then before. Prior Identity: "+null+" Planned Identity: "+full),
	)
}

func TestAListInAnIdentityIsOneValue(t *testing.T) {
	ctyList := func(items string) string {
		return ctyIdentity(`cty.ListVal([]cty.Value{`+items+`})`, `cty.StringVal("jobs")`)
	}
	tftypesList := func(items string) string {
		return `tftypes.Object["zones":tftypes.List[tftypes.String]]<"zones":tftypes.List[tftypes.String]<` + items + `>>`
	}
	const a, b = `cty.StringVal("a")`, `cty.StringVal("b")`
	wantVerdict(t, NullIdentity, true,
		identityError(ctyIdentity(`cty.NullVal(cty.List(cty.String))`, ctyNullField), ctyList(a+", "+b)),
		identityError(tftypesList("null"), tftypesList(`tftypes.String<"a">, tftypes.String<"b">`)),
	)
	wantVerdict(t, IdentityChanged, false,
		identityError(ctyList(a), ctyList(a+", "+b)),
		identityError(ctyList(ctyNullField), ctyList(a)),
		identityError(tftypesList(""), tftypesList(`tftypes.String<"a">`)),
	)
}

func TestWriteOnlySecretKeepsItsNullIdentityUntilReported(t *testing.T) {
	for _, c := range []struct {
		revision, reported string
		edits              int
	}{{"1", "", 0}, {"1", "kubernetes_secret_v1.a", 1}, {"null", "", 1}} {
		state, err := tfstate.ParseText(`{"version": 4, "serial": 1, "resources": [{"mode": "managed",
			"type": "kubernetes_secret_v1", "name": "a",
			"instances": [{"identity": {"name": null}, "attributes": {"data_wo_revision": ` + c.revision + `}}]}]}`)
		if err != nil {
			t.Fatal(err)
		}
		if got := DropNullIdentities(state, c.reported); len(got) != c.edits {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
