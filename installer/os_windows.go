package installer

import "os"

// tempDirVariable is the first variable that os.TempDir reads.
const tempDirVariable = "TMP"

func openQuickly(path string) (*os.File, error) {
	return os.Open(path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// openToSync opens for writing, without which Windows refuses to flush.
func openToSync(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY, 0)
}
