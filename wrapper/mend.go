package wrapper

import (
	"errors"

	"tfmend/wrapper/internal/proc"
)

func (r *run) mend() (proc.Exit, error) { return proc.Exit{}, errors.New("no such command") }
