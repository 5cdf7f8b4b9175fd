//go:build unix && !linux

package proc

import "os"

func growPipe(*os.File) {}

func executable() (string, error) { return os.Executable() }

func setProcessName(string) {}
