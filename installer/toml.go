package installer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

func readTOML(path string, into any) error {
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
