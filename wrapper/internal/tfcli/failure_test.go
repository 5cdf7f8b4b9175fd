package tfcli

import (
	"errors"
	"strings"
	"testing"

	"tfmend/wrapper/internal/state"
)

func TestThePushLogIsReadAndDropped(t *testing.T) {
	text := `{"@level":"debug","@message":"GET ` + strings.Repeat("a-secret", maxLogLine) + `"}
{"@level":"debug","@message":"states/remote: state read serial is: 12; serial is: 8"}
Failed to persist state: HTTP error: 409
{"@level":"debug","@message":"states/remote: state read serial is: 9; serial is: 9"}`
	for _, size := range []int{1, 4096, len(text)} {
		var log pushLog
		for rest := text; rest != ""; rest = rest[min(size, len(rest)):] {
			_, _ = log.Write([]byte(rest[:min(size, len(rest))]))
		}
		log.endLine()
		if log.pushed != (state.Pushed{Over: 12, Known: true}) || log.rest.String() != "Failed to persist state: HTTP error: 409\n" {
			t.Errorf("in pieces of %d: got %+v and %.80q", size, log.pushed, &log.rest)
		}
	}
}

func TestOnlyARefusedLockCountsAsHeld(t *testing.T) {
	for stderr, held := range map[string]bool{
		"Error: Error acquiring the state lock": true,
		"Error: Error releasing the state lock": false,
	} {
		if errors.Is(newFailure("state push", 1, stderr), state.ErrLockHeld) != held {
			t.Errorf("%q: want %t", stderr, held)
		}
	}
}
