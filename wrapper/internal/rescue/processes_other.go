//go:build !linux && !darwin && !windows

package rescue

import "errors"

func listProcesses() ([]process, error)       { return nil, errors.ErrUnsupported }
func describeProcess(int) (invocation, error) { return invocation{}, errors.ErrUnsupported }
