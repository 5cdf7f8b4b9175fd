//go:build unix

package installer

import (
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// formats holds, for each kind of pin file, a sound one and a malformed one whose
// fault is on its second line. The files in "with" are what makes it count.
var formats = []struct {
	name, sound, malformed string
	with                   files
}{
	{name: ".terraform-version", sound: "1.5.7\n", malformed: "\nsoon\n"},
	{name: ".tfswitchrc", sound: "1.5.7\n", malformed: "\nsoon\n"},
	{name: ".tool-versions", sound: "helm 3.0.0\nterraform 1.5.7\n", malformed: "helm 3.0.0\nterraform\n"},
	{name: ".tfswitch.toml", sound: "bin = 'x'\nversion = '1.5.7'\n", malformed: "bin = 'x'\nversion = 1.5\n"},
	{name: "mise.toml", sound: "[tools]\nterraform = '1.5.7'\n", malformed: "[tools]\nterraform = '1.5.7\n"},
	{name: ".mise.toml", sound: "[tools]\nterraform = '1.5.7'\n", malformed: "[tools]\nterraform = 1.5\n"},
	{name: "mise.local.toml", sound: "[tools]\nterraform = '1.5.7'\n", malformed: "[tools]\n[tools]\n"},
	{name: "mise/config.toml", sound: "[tools]\nterraform = '1.5.7'\n", malformed: "a = 1\ntools = 3\n"},
	{name: "mise.lock", sound: "[[tools.terraform]]\nversion = '1.5.7'\n", malformed: "\n<<<<<<< HEAD\n",
		with: files{"mise.toml": "tools.terraform = '1'"}},
	{name: ".miserc.toml", sound: "env = ['ci']\n", malformed: "\nenv = [ci]\n",
		with: files{"mise.ci.toml": "tools.terraform = '1.5.7'"}},
	{name: "home/.tfenv/version", sound: "1.5.7\n", malformed: "\nsoon\n"},
	{name: "home/.tenv/Terraform/constraint", sound: "< 1.6\n", malformed: "\n<\n"},
}

func TestPinFilesAsPeopleSaveThem(t *testing.T) {
	savers := map[string]func(string) string{
		"clean":    func(text string) string { return text },
		"CRLF":     func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"BOM":      func(text string) string { return "\ufeff" + text },
		"comments": func(text string) string { return "# 1.6.0\n\n" + strings.ReplaceAll(text, "\n", " # 1.6.0\n\n") },
		"UTF-16": func(text string) string {
			wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			return wide
		},
	}
	for _, format := range formats {
		t.Run(filepath.Base(format.name), func(t *testing.T) {
			m := newSandbox(t, "1.5.7", "1.6.0")
			m.write("bin1/terraform", fake("1.6.0"))
			for name, content := range format.with {
				m.write(name, content)
			}
			for how, save := range savers {
				m.write(format.name, save(format.sound))
				if tf := m.find("."); tf.Version != "1.5.7" {
					t.Errorf("%s: got %+v", how, tf)
				}
				if how != "comments" {
					m.write(format.name, save(format.malformed))
					_, err := m.installer().Find(t.Context(), ".", "")
					wantError(t, err, m.path(format.name)+":2")
				}
			}
			m.write(format.name, format.sound+strings.Repeat("\n", maxTOMLSize))
			_, err := m.installer().Find(t.Context(), ".", "")
			wantError(t, err, format.name, "too large")
		})
	}
}

func TestTerragruntFileAsPeopleSaveIt(t *testing.T) {
	m := newSandbox(t, "1.5.7", "1.6.0")
	m.write("terragrunt.hcl", "\ufeff# why\r\nterraform_version_constraint = \"< 1.6\" # because\r\n")
	if tf := m.find("."); tf.Version != "1.5.7" {
		t.Errorf("got %+v", tf)
	}
}

func TestDeeplyNestedTOMLIsRefused(t *testing.T) {
	m := newSandbox(t)
	m.write("mise.toml", "a = "+strings.Repeat("[", maxTOMLSize-10))
	_, err := m.installer().Find(t.Context(), ".", "")
	wantError(t, err, "mise.toml:1")
}
