package credentials

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParseAssignments(t *testing.T) {
	got, err := parsePrinted("\ufeff# comment\r\n\r\nexport A=x=y$z\r\n  B=\"two words\" # note\n" +
		"C='$a\\b'\nTF_VAR_my-name=\nD=\"\"")
	want := map[string]string{"A": "x=y$z", "B": "two words", "C": `$a\b`, "TF_VAR_my-name": "", "D": ""}
	if diff := cmp.Diff(want, got.Map()); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	for _, text := range []string{"secret", `{"key": "secret"}`, `A="secret`, `A="x" secret`, "=secret",
		"A=secret\x00"} {
		if _, err := parsePrinted("OK=1\n" + text); err == nil || !strings.Contains(err.Error(), "line 2") ||
			strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestAVariableThatIsPrintedTwiceCountsOnce(t *testing.T) {
	if got, err := parsePrinted("A=old\nA=new"); len(got) != 1 || got.Get("A") != "new" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestParseProcessJSON(t *testing.T) {
	const keys = `"Version": 1, "AccessKeyId": "id", "SecretAccessKey": "hunter2"`
	for text, want := range map[string]map[string]string{
		"{" + keys + `, "SessionToken": null}`: {awsKeyID: "id", awsSecret: "hunter2"},
		"\ufeff\r\n{\r\n" + keys + `, "SessionToken": "t", "Expiration": "2030-01-02T15:04:05+00:00", "A": 1}`: {
			awsKeyID: "id", awsSecret: "hunter2", awsToken: "t", awsExpiration: "2030-01-02T15:04:05+00:00",
		},
	} {
		got, err := parsePrinted(text)
		if diff := cmp.Diff(want, got.Map()); err != nil || diff != "" {
			t.Errorf("%q gives %v\n%s", text, err, diff)
		}
	}
	for _, text := range []string{
		"{" + keys, "{" + keys + "}\nA=hunter2", "{" + keys + `, "Version": 2}`, `{"Credentials": {` + keys + "}}",
		"{" + keys + `, "Expiration": "hunter2"}`, "{" + keys + `, "SessionToken": "\u0000"}`, `{"Version": "hunter2"}`,
	} {
		if _, err := parsePrinted(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestBackslashesAreReadAsAShellReadsThem(t *testing.T) {
	got, err := parsePrinted(`A="C:\new\token \" \\ \$x"`)
	if want := `C:\new\token " \ $x`; err != nil || got.Get("A") != want {
		t.Errorf("got %q, %v; want %q", got.Get("A"), err, want)
	}
}

func TestHalfASetOfAWSKeysIsRefused(t *testing.T) {
	for _, text := range []string{awsKeyID + "=\n" + awsSecret + "=", awsKeyID + "=id", awsSecret + "=secret"} {
		if _, err := parsePrinted(text); err == nil {
			t.Errorf("%q passed", text)
		}
	}
}
