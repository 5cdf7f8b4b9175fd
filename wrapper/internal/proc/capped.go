package proc

import "bytes"

// Capped keeps the output of a process, up to a limit. It takes the rest without
// keeping it, since a process whose output is refused would block or die.
type Capped struct {
	Limit int
	// Over is set once output was dropped.
	Over bool
	Kept bytes.Buffer
}

func (c *Capped) Write(data []byte) (int, error) {
	if c.Over = c.Over || c.Kept.Len()+len(data) > c.Limit; !c.Over {
		c.Kept.Write(data)
	}
	return len(data), nil
}
