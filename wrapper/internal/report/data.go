package report

import (
	"bytes"
	"encoding/json"
	"strings"
)

// Print writes what one of tfmend's own commands was asked for to stdout. Unlike
// a message it is the command's whole purpose, so a failed write is an error.
func (r *Reporter) Print(lines ...string) error {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(r.printable(line) + "\n")
	}
	stdout, _ := r.Console.Files()
	_, err := stdout.WriteString(text.String())
	return err
}

// PrintJSON is [Reporter.Print] for one line of JSON, spaced for people to read too.
func (r *Reporter) PrintJSON(data any) error {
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
	stdout, _ := r.Console.Files()
	_, err := stdout.WriteString(line + "\n")
	return err
}
