package output

import (
	"bufio"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tfmend/rules"
)

// maxLogLine is how much of a line is read. The rest is dropped.
const maxLogLine = 1 << 20

// ReadErrors returns the errors in saved output: Terraform's own, human or -json, or a CI system's log of it.
func ReadErrors(r io.Reader) ([]rules.Diagnostic, error) {
	// PowerShell redirects to UTF-16, with a byte order mark.
	in := bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxLogLine)
	var log logReader
	for {
		line, more, err := in.ReadLine()
		if err == nil {
			log.line(line)
		}
		for more && err == nil {
			_, more, err = in.ReadLine()
		}
		if errors.Is(err, io.EOF) {
			return log.errors(), nil
		}
		if err != nil {
			return log.errors(), err
		}
	}
}

// Unread reports whether d stands for errors that were cut short or past the limits.
func Unread(d rules.Diagnostic) bool { return d == unread() }
