package tfcli

import "errors"

// ReadsOnce is false because shells on Windows give no pipe a path.
func ReadsOnce(string) bool { return false }

func (*piped) refill() error { return errors.ErrUnsupported }
