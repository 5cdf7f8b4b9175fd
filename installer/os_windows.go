package installer

import (
	"io"
	"os"
)

// readConfig returns up to maxConfigSize bytes of a file, and nothing if it cannot be read.
func readConfig(_ []byte, path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	content, _ := io.ReadAll(io.LimitReader(file, maxConfigSize))
	return content
}
