package report

import (
	"context"
	"fmt"
	"io"
	"strings"
)

// Confirm asks a question in the form of Terraform's own prompt, so that scripts
// which wait for that prompt know it. It reports whether the answer is "yes".
func (r *Reporter) Confirm(ctx context.Context, in io.Reader, question string) bool {
	stdout, _ := r.Console.Files()
	_, _ = fmt.Fprintf(stdout, "\n%s\n  Only 'yes' will be accepted to approve.\n\n  Enter a value: ", question)
	defer fmt.Fprintln(stdout)
	answer := make(chan string, 1)
	go func() { answer <- readLine(in) }()
	select {
	case line := <-answer:
		return strings.TrimSpace(line) == "yes"
	case <-ctx.Done():
		return false
	}
}

// readLine reads a byte at a time, to leave what follows for the next prompt.
func readLine(in io.Reader) string {
	var line []byte
	for b := make([]byte, 1); len(line) < maxLine; line = append(line, b[0]) {
		if _, err := io.ReadFull(in, b); err != nil || b[0] == '\n' {
			break
		}
	}
	return string(line)
}
