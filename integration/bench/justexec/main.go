//go:build unix

// Justexec is the least that a wrapper written in Go can do.
package main

import (
	"os"
	"syscall"
)

func main() { panic(syscall.Exec(os.Args[1], os.Args[1:], os.Environ())) }
