package output

import (
	"testing"

	"tfmend/rules"
)

const sampleEvent = `{"@level":"error","@message":"Error: Denied","diagnostic":{"severity":"error","summary":"Denied","detail":"a\nb",` +
	`"address":"a_b.c[\"k\"]","snippet":{"code":"token expired"}},"type":"diagnostic"}`

var sampleEventError = rules.Diagnostic{Summary: "Denied", Detail: "a\nb", Address: `a_b.c["k"]`}

func TestFromJSON(t *testing.T) {
	for line, want := range map[string]rules.Diagnostic{
		sampleEvent:      sampleEventError,
		sampleEvent[:90]: Unread,
		`{"@level":"warn","diagnostic":{"severity":"warning","summary":"error"}}`: {},
		`{"@level":"error","@message":"a_b.c: errored","type":"apply_errored"}`:   {},
		`not "error" JSON`: {},
	} {
		if got, isError := errorFromJSON([]byte(line)); got != want || isError != (want != rules.Diagnostic{}) {
			t.Errorf("%s: got %q, %t", line, got, isError)
		}
	}
}
