package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"tfmend/rules"
)

const sample = `# ours
skip            = ["helm-pending"]
replace_tainted = ["aws_instance"]

rule "busy" {
  match = <<-EOT
    server \d+ is busy
  EOT
}
`

func write(t *testing.T, dir, content string) string {
	t.Helper()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, fileName), []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return dir
}

func load(t *testing.T, dir, skip string) File {
	t.Helper()
	c, err := LoadFile(dir, skip)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantError(t *testing.T, dir, skip string, parts ...string) {
	t.Helper()
	_, err := LoadFile(dir, skip)
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func TestLoadHoweverItWasSaved(t *testing.T) {
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{"plain": sample, "CRLF": crlf, "BOM": "\ufeff" + sample, "UTF-16": utf16} {
		c := load(t, write(t, t.TempDir(), content), "")
		v := c.Classify(rules.Diagnostic{Summary: "server 12", Detail: "is\n  busy"})
		if v.Rule != "busy" || !v.Retry || c.On(rules.HelmPending) || !slices.Equal(c.ReplaceTainted, []string{"aws_instance"}) {
			t.Errorf("%s: got %+v and %+v", name, c, v)
		}
	}
}

func TestNearestFileAloneCounts(t *testing.T) {
	root := t.TempDir()
	module := filepath.Join(root, "live", "app")
	if c := load(t, module, ""); c.Path != "" || !c.On(rules.HelmPending) {
		t.Errorf("with no file, got %+v", c)
	}
	write(t, root, sample)
	if c := load(t, module, ""); c.Path != filepath.Join(root, fileName) {
		t.Errorf("got %+v", c)
	}
	write(t, filepath.Dir(module), "")
	if c := load(t, module, ""); len(c.Custom) > 0 || len(c.Skip) > 0 {
		t.Errorf("under an empty file, got %+v", c)
	}
}

func TestEnvironmentReplacesSkip(t *testing.T) {
	dir := write(t, t.TempDir(), sample)
	for skip, want := range map[string][]string{
		" busy, null-identity,": {"busy", "null-identity"},
		"all":                   {"all"},
		" ":                     {"helm-pending"},
	} {
		if got := load(t, dir, skip).Skip; !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", skip, got, want)
		}
	}
	wantError(t, dir, "idle", "TFMEND_SKIP", `"idle"`, "busy, all")
}

func TestBadFileNamesItsFault(t *testing.T) {
	for content, cause := range map[string]string{
		`skip = ["idle"]`:                         `names "idle"`,
		"# ours\rskip = [\"all\"]\r":              "bare CR",
		`skip = "all"`:                            "list of strings",
		`skip = [null]`:                           "list of strings",
		`skip = [file("/etc/hostname")]`:          "list of strings",
		`replace_tainted = [aws_instance]`:        "list of strings",
		`refresh_command = "true"`:                allowed,
		`mirror { url = "a" }`:                    allowed,
		`rule { match = "a" }`:                    allowed,
		`rule "a" {}`:                             `"match" is required`,
		`rule "a" { match = ["a"] }`:              "must be a string",
		`rule "a" { match = "(?=a)" }`:            "regular expression",
		`rule "a" { match = "\d+" }`:              "escape",
		`rule "a" { match = "a|" }`:               "every error",
		`rule "a,b" { match = "a" }`:              "its name",
		`rule "all" { match = "a" }`:              "its name",
		`rule "unknown" { match = "a" }`:          "its name",
		sample + `rule "busy" { match = "a" }`:    "its name",
		"#" + strings.Repeat("x", maxSize) + "\n": "at most 1 MiB",
	} {
		dir := write(t, t.TempDir(), content)
		wantError(t, dir, "", filepath.Join(dir, fileName), cause)
	}

	dir := t.TempDir()
	write(t, filepath.Join(dir, fileName), "")
	wantError(t, dir, "", "regular file")
}
