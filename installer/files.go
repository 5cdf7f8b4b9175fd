package installer

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxPinFileSize leaves room for a .tool-versions with a thousand tools.
	maxPinFileSize = 64 << 10
	// maxTOMLSize is larger, because mise's files also hold scripts and checksums.
	maxTOMLSize = 4 << 20
	// maxConfigSize bounds the memory spent on one configuration file.
	maxConfigSize = 64 << 20
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// inHome returns a path in the user's home directory. If there is none the path is relative,
// which is to say inside the checkout, and so must supply no pin or binary.
func inHome(elem ...string) string {
	home, _ := os.UserHomeDir()
	return filepath.Join(home, filepath.Join(elem...))
}

// under returns the paths of names in dir.
func under(dir string, names ...string) []string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = filepath.Join(dir, name)
	}
	return paths
}

// upFrom yields dir, and then each directory above it.
func upFrom(dir string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for at := dir; yield(at) && filepath.Dir(at) != at; {
			at = filepath.Dir(at)
		}
	}
}

// pathBinaries yields each executable with the given name on PATH. Relative
// entries are left out: they would let a checkout supply the binary.
func pathBinaries(program string) iter.Seq[string] {
	return func(yield func(string) bool) {
		seen := map[string]bool{}
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			name := filepath.Join(dir, program)
			if !filepath.IsAbs(name) || seen[name] {
				continue
			}
			seen[name] = true
			if path, err := exec.LookPath(name); err == nil && !yield(path) {
				return
			}
		}
	}
}

func isOnPath(program string) bool {
	for range pathBinaries(program) {
		return true
	}
	return false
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

// readTOML leaves into as it is if there is no file at path.
func readTOML(path string, into any) error {
	if !exists(path) {
		return nil
	}
	text, err := readText(path)
	if err != nil {
		return err
	}
	return decodeTOML(text, path, into)
}

// decodeTOML fills in into, or returns an error that names the file and the line.
func decodeTOML(text, path string, into any) error {
	err := toml.Unmarshal([]byte(text), into)
	if err == nil {
		return nil
	}
	if located, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := located.Position()
		path = at(path, line)
	}
	// The library may quote the file, so its words are quoted in turn.
	return fmt.Errorf("%s is not valid: %q", path, shorten(strings.TrimPrefix(err.Error(), "toml: "), 200))
}

// whereIs names the line that sets a key, for messages. The library reports no
// positions for a file that decodes, so this goes by the text: the line is the
// first with that key, after the one that opens the table, if a table is given.
func whereIs(text, path, table, key string) string {
	inTable := table == ""
	for number, line := range lines(text) {
		name, value, _ := strings.Cut(line, "=")
		parts := strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune("[].\"' \t", r) })
		if len(parts) == 0 {
			continue
		}
		if parts[0] == table {
			inTable, parts = true, parts[1:]
			if len(parts) == 0 && value != "" {
				return at(path, number) // the whole table is written inline
			}
		}
		if inTable && len(parts) > 0 && parts[0] == key {
			return at(path, number)
		}
	}
	return path
}

// shorten bounds text of unknown origin before it goes into a message.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
