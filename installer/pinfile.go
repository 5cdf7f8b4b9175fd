package installer

import (
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxPinFileSize leaves room for a .tool-versions with a thousand tools.
	maxPinFileSize = 64 << 10
	// maxTOMLSize is larger, because mise's files also hold scripts and checksums.
	maxTOMLSize = 4 << 20
)

// A file is a kind of pin file.
type file struct {
	// paths lists where it may be, given a directory, in order of precedence.
	paths func(dir string) []string
	read  reader
}

// A reader parses a pin file. It returns a nil pin if the file says nothing about Terraform.
type reader func(text, path string) (*pin, error)

// load returns a nil pin if there is no file at path.
func (f file) load(path string) (*pin, error) {
	if !exists(path) {
		return nil, nil
	}
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	return f.read(text, path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func readText(path string) (string, error) {
	limit := int64(maxPinFileSize)
	if ext := filepath.Ext(path); ext == ".toml" || ext == ".lock" {
		limit = maxTOMLSize
	}
	switch info, err := os.Stat(path); {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		// Reading a pipe or a device might never end.
		return "", fmt.Errorf("%s is not a regular file", path)
	case info.Size() > limit:
		return "", fmt.Errorf("%s is too large: %d bytes, and the limit is %d",
			path, info.Size(), limit)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	return decodeText(data, path)
}

// decodeText returns UTF-8 whose lines all end in "\n". Windows editors add a
// byte order mark, and PowerShell's ">" writes UTF-16.
func decodeText(data []byte, path string) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", fmt.Errorf("%s is not text: %w", path, err)
	}
	return strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n"), nil
}

// lines yields each line's number and content, less comments and blank lines.
func lines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(text) {
			number++
			line, _, _ = strings.Cut(line, "#")
			if line = strings.TrimSpace(line); line != "" && !yield(number, line) {
				return
			}
		}
	}
}

// at names a line of a file, for messages.
func at(path string, line int) string { return fmt.Sprintf("%s:%d", path, line) }

// readOneVersion reads the files of tfenv, tenv and tfswitch that hold a version alone.
func readOneVersion(text, path string) (*pin, error) {
	for number, line := range lines(text) {
		p, err := parseTfenvPin(line, at(path, number))
		if err != nil {
			return nil, err
		}
		p.origin = asksFor(path, line)
		return p, nil
	}
	return nil, fmt.Errorf("%s names no version: %s", path, pinForms)
}

func readToolVersions(text, path string) (*pin, error) {
	for number, line := range lines(text) {
		if tool := strings.Fields(line)[0]; isTerraformTool(tool) {
			return parseToolVersionList(line[len(tool):], at(path, number))
		}
	}
	return nil, nil
}
