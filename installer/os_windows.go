package installer

import (
	"io"
	"os"
)

// tempDirVariable is the first variable that os.TempDir reads.
const tempDirVariable = "TMP"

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

// openToSync opens for writing, without which Windows refuses to flush.
func openToSync(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY, 0)
}
