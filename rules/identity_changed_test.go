package rules

import (
	"strings"
	"testing"
)

func TestIdentityThatIsNotProvablyNull(t *testing.T) {
	const eu, us = `cty.StringVal("eu")`, `cty.StringVal("us")`
	null, full := ctyIdentity(ctyNullField, ctyNullField), ctyIdentity(eu, eu)
	wantVerdict(t, IdentityChanged, false,
		identityError(ctyIdentity(us, eu), full),
		identityError(ctyIdentity(us, ctyNullField), full),
		identityError(full, null),
		identityError(full, full),
		identityError(null, full[:len(full)-4]),
		identityError(null[:strings.Index(null, ",")], full),
		identityError(null, full[:len(full)-2]+`, "more":`+eu+"})"),
		identityError(ctyIdentity(eu, `cty.StringVal("cty.NullVal(cty.String)")`), full),
		identityError(tftypesIdentity(`"<null>"`, "null"), tftypesIdentity(`"eu"`, `"a"`)),
		errorAt("a.b", "Unexpected Identity Change"),
	)
}
