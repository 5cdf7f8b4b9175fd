//go:build !linux && !darwin

package relay

import (
	"errors"
	"net"
)

func makePipe(string) error { return errors.ErrUnsupported }

func peerOf(*net.UnixConn) (int, error) { return 0, errors.ErrUnsupported }
