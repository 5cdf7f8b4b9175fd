//go:build linux || darwin

package relay

import (
	"errors"
	"net"
	"syscall"
)

func makePipe(path string) error { return syscall.Mkfifo(path, 0o600) }

// peerOf returns the id of the process at the other end of a connection.
func peerOf(conn *net.UnixConn) (pid int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(fd uintptr) { pid, err = peerPID(int(fd)) })
	return pid, errors.Join(closed, err)
}
