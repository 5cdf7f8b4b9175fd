package output

import (
	"bytes"
	"encoding/json"
	"strings"
)

// Print writes what one of tfmend's own commands was asked for to stdout. Unlike
// a message it is the command's whole purpose, so a failed write is an error.
func (c *Console) Print(lines ...string) error {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(c.printable(line) + "\n")
	}
	_, err := c.stdout.file.WriteString(text.String())
	return err
}

// PrintJSON is [Console.Print] for one line of JSON, spaced for people to read too.
func (c *Console) PrintJSON(data any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	// No string holds a raw tab or line end, so those that indenting adds can be
	// taken out again. The last pair keeps a CI runner from seeing a command.
	encoder.SetIndent("", "\t")
	if err := encoder.Encode(data); err != nil {
		return err
	}
	line := strings.NewReplacer(",\n", ", ", "\n", "", "\t", "", "##[", `#\u0023[`).Replace(text.String())
	_, err := c.stdout.file.WriteString(line + "\n")
	return err
}
