package installer

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxPinFileSize leaves room for a .tool-versions with a thousand tools.
const maxPinFileSize = 64 << 10

// A pinFormat is a kind of pin file.
type pinFormat struct {
	name string
	// parse returns a nil pin if the file says nothing about Terraform.
	parse func(lines []string, path string) (*pin, error)
}

// pinFormats is in order of precedence within one directory.
var pinFormats = [...]pinFormat{
	{".terraform-version", parseTerraformVersion},
	{".tool-versions", parseToolVersions},
}

// nearestPin returns the pin from the nearest file in or above dir, then from
// the user's home directory, or nil.
func nearestPin(dir string) (*pin, error) {
	for {
		if p, err := pinIn(dir); p != nil || err != nil {
			return p, err
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			break
		}
		dir = parent
	}
	if userHome, err := os.UserHomeDir(); err == nil {
		return pinIn(userHome)
	}
	return nil, nil
}

func pinIn(dir string) (*pin, error) {
	for _, format := range pinFormats {
		path := filepath.Join(dir, format.name)
		info, err := os.Stat(path)
		switch {
		case err != nil:
			continue
		case !info.Mode().IsRegular():
			// Reading a pipe or a device might never end.
			return nil, fmt.Errorf("%s is not a regular file", path)
		case info.Size() > maxPinFileSize:
			return nil, fmt.Errorf("%s is too large for a version file: %d bytes, and the limit is %d", path, info.Size(), maxPinFileSize)
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("reading the version file: %w", err)
		}
		if p, err := format.read(data, path); p != nil || err != nil {
			return p, err
		}
	}
	return nil, nil
}

// read parses a file's content, less its comments and blank lines.
func (f pinFormat) read(data []byte, path string) (*pin, error) {
	// Windows editors add a byte order mark, and PowerShell's ">" writes UTF-16.
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s is not text: %w", path, err)
	}
	var lines []string
	for line := range strings.FieldsFuncSeq(string(data), func(r rune) bool { return r == '\n' || r == '\r' }) {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return f.parse(lines, path)
}

func parseTerraformVersion(lines []string, path string) (*pin, error) {
	if len(lines) == 0 {
		return nil, fmt.Errorf("%s names no version: %s", path, pinForms)
	}
	return parsePin(lines[0], path)
}

func parseToolVersions(lines []string, path string) (*pin, error) {
	for _, line := range lines {
		fields := strings.Fields(line)
		if fields[0] != "terraform" {
			continue
		}
		if len(fields) == 1 {
			return nil, fmt.Errorf("%s names no version after terraform: %s", path, pinForms)
		}
		// Further fields are fallbacks for when the first is not installed,
		// and tfmend installs the first.
		p, err := parsePin(fields[1], path)
		if prefix, ok := strings.CutPrefix(fields[1], "latest:"); ok && err == nil && isNumeric(prefix) {
			// In this format, latest:1.5 is a prefix and must not match 1.1.5.
			p.pattern = regexp.MustCompile("^" + regexp.QuoteMeta(prefix) + `\b`)
		}
		return p, err
	}
	return nil, nil
}
