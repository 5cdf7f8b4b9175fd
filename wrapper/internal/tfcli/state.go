package tfcli

import (
	"bytes"
	"errors"
	"strings"
	"time"

	"tfmend/wrapper/internal/state"
)

// These commands do not go through terraform-exec, which drops TF_WORKSPACE and
// pushes without the lock.

// Pull returns the state.
func (c *Client) Pull() ([]byte, error) {
	return c.document(c.Compose("state pull", c.LoadVariables()))
}

// Push writes the state under the lock, without waiting for it.
func (c *Client) Push(data []byte) error {
	return asHeld(c.Write(c.Compose("state push", c.LoadVariables(), "-"), bytes.NewReader(data)))
}

// PushUnlocked writes the state while the caller holds the lock.
func (c *Client) PushUnlocked(data []byte) error {
	return c.Write(c.Compose("state push -lock=false", c.LoadVariables(), "-"), bytes.NewReader(data))
}

// ForceUnlock releases a lock, whoever holds it.
func (c *Client) ForceUnlock(id string) error {
	return c.Write(c.Compose("force-unlock -force", c.LoadVariables(), id), nil)
}

// lockProbe takes the state's lock and, given NoResource, does nothing with it.
const lockProbe, NoResource = state.ProbeOperation + " -no-color -allow-missing", "tfmend_lock_probe.none"

// AwaitLock takes the lock and lets go at once.
func (c *Client) AwaitLock(timeout time.Duration) error {
	flags := c.LoadVariables().With("lock-timeout", timeout.String())
	return asHeld(c.Write(c.Compose(lockProbe, flags, NoResource), nil))
}

// asHeld marks the error of a command that did not get the lock.
func asHeld(err error) error {
	f, failed := errors.AsType[Failure](err)
	if failed && strings.Contains(f.Stderr, "Error acquiring the state lock") {
		return state.Held{Err: err}
	}
	return err
}
