package installer

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var pinFiles = []struct {
	name, content string
	want          string // empty if it must be refused
}{
	{"plain", "1.5.7\n", "1.5.7"},
	{"CRLF", "1.5.7\r\n", "1.5.7"},
	{"leading v", " v1.5.7 ", "1.5.7"},
	{"comments", "# why\n\n1.5.7 # because\n", "1.5.7"},
	{"prerelease", "1.6.0-rc1", "1.6.0-rc1"},
	{"exact constraint", "= 1.5.7", "1.5.7"},
	{"UTF-8 mark", "\xef\xbb\xbf1.5.7", "1.5.7"},
	{"UTF-16LE", "\xff\xfe1\x00.\x005\x00.\x007\x00\r\x00\n\x00", "1.5.7"},
	{"UTF-16BE", "\xfe\xff\x001\x00.\x005\x00.\x007", "1.5.7"},
	{"empty", "# nothing\n", ""},
	{"word", "newest", ""},
	{"four parts", "1.5.7.1", ""},
	{"path", "path:/bin", ""},
	{"ref", "ref:main", ""},
	{"parent", "../../bin", ""},
	{"parent after a version", "1.5.7-a/../..", ""},
	{"bad pattern", "latest:(", ""},
	{"escape codes", "\x1b[2J", ""},
	{"long", "1.5.7-" + strings.Repeat("a", 300), ""},
}

func readPinFile(read reader, data []byte) (*pin, error) {
	text, err := decodeText(data, "FILE")
	if err != nil {
		return nil, err
	}
	return read(text, "FILE")
}

func TestPinFileContent(t *testing.T) {
	for _, tt := range pinFiles {
		t.Run(tt.name, func(t *testing.T) {
			p, err := readPinFile(readOneVersion, []byte(tt.content))
			if tt.want == "" {
				if err == nil || !strings.Contains(err.Error(), "FILE") {
					t.Errorf("got %+v, %v; want an error that names the file", p, err)
				}
			} else if err != nil || p.strategy != exactly || p.exact.String() != tt.want {
				t.Errorf("got %+v, %v; want %s", p, err, tt.want)
			}
		})
	}
}

func FuzzPinFile(f *testing.F) {
	for _, tt := range pinFiles {
		f.Add([]byte(tt.content))
		f.Add([]byte("golang 1.26\nterraform " + tt.content))
		f.Add([]byte("[tools]\nterraform = '" + tt.content + "'"))
		f.Add([]byte("version = '" + tt.content + "'"))
	}
	for _, seed := range []string{"latest:^1.5", "~> 1.5, != 1.5.3", "min-required", "1", "terraform latest:1.5"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, read := range []reader{readOneVersion, readToolVersions, readMise, readTfswitch("version")} {
			p, err := readPinFile(read, data)
			if err != nil && strings.ContainsAny(err.Error(), "\x1b\r\n") {
				t.Errorf("control characters in %q", err)
			}
			if p == nil || p.strategy != exactly {
				continue
			}
			name := p.exact.String()
			if strings.ContainsAny(name, `/\:`) || !filepath.IsLocal(name) || !p.allows(p.exact) {
				t.Errorf("%q gave the version %q", data, name)
			}
		}
	})
}

func FuzzRequiredVersion(f *testing.F) {
	f.Add("terraform {\n  required_version = \">= 1.5\"\n}\n")
	f.Add(`{"terraform": [{"required_version": "1.5.7"}]}`)
	f.Add("terraform {\n  required_version = [for")
	f.Fuzz(func(t *testing.T, src string) {
		for _, name := range []string{"a.tf", "a.tf.json"} {
			if found := constraintsIn([]byte(src), name); len(found) > 0 && !strings.Contains(src, "terraform") && !strings.Contains(src, `\`) {
				t.Errorf("found %v outside a terraform block", found)
			}
		}
	})
}

func BenchmarkModuleOf200Files(b *testing.B) {
	dir := b.TempDir()
	for i := range 200 {
		text := strings.Repeat("resource \"terraform_data\" \"a\" {\n  input = 1\n}\n", 40)
		if i == 0 {
			text = "terraform {\n  required_version = \">= 1.5\"\n}\n" + text
		}
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".tf")), []byte(text), 0o644); err != nil {
			b.Fatal(err)
		}
	}
	for b.Loop() {
		if modulePin(dir) == nil {
			b.Fatal("no pin")
		}
	}
}
