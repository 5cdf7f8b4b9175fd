package state

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/sjson"
)

// backend stands for Terraform and a remote state.
type backend struct {
	Terraform
	stored string
	// whileWaiting is what another run does before the lock is free.
	whileWaiting func() error
	// beforePush is a state that another run stores as the next push starts.
	beforePush string
	// silent is set if the log does not say what a push replaced, and raise is what it adds to the serial.
	silent bool
	raise  uint64
}

func (b *backend) Pull() ([]byte, error)         { return []byte(b.stored), nil }
func (b *backend) AwaitLock(time.Duration) error { return b.whileWaiting() }

// Push refuses what Terraform's does, and raises the serial as that does.
func (b *backend) Push(data []byte, lock bool) (Pushed, error) {
	if !lock {
		return Pushed{}, errors.New("it was pushed without the lock")
	}
	if b.beforePush != "" {
		b.stored, b.beforePush = b.beforePush, ""
	}
	stored, next := must(Parse([]byte(b.stored))), must(Parse(data))
	pushed := Pushed{Over: stored.Serial, Known: !b.silent}
	switch {
	case next.Serial == stored.Serial && SameContent(stored, next):
		return pushed, nil
	case next.Serial <= stored.Serial && !empty(&Snapshot{State: stored}):
		return Pushed{}, errors.New("it is not newer")
	}
	b.stored = string(must(sjson.SetBytes(data, "serial", next.Serial+b.raise)))
	return pushed, nil
}

func TestAPushLeavesAWriteInTheGapInPlace(t *testing.T) {
	holding := func(serial int, output string) string {
		return fmt.Sprintf(`{"version": 4, "serial": %d, "lineage": "l", "outputs": {%s}, "resources": []}`, serial, output)
	}
	const first, ours, theirs = `"first": {}`, `"ours": {}`, `"theirs": {}`
	for name, c := range map[string]struct {
		inGap       string
		silent      bool
		want, error string
	}{
		"nothing":                  {"", false, ours, ""},
		"a write":                  {holding(6, theirs), false, theirs, "not newer"},
		"a destroy":                {holding(6, ""), false, "", "taken its write back"},
		"a destroy of many saves":  {holding(9, ""), false, "", "taken its write back"},
		"the same write":           {holding(6, ours), false, ours, ""},
		"an older state":           {holding(2, theirs), false, ours, "restored serial 2"},
		"a Terraform that is mute": {"", true, ours, "does not say"},
	} {
		b := &backend{stored: holding(5, first), beforePush: c.inGap, silent: c.silent, raise: 1}
		s := &Store{Terraform: b}
		err := Replace(b, must(s.Read()), []byte(holding(6, ours)), true)
		if !SameContent(must(s.Read()).State, must(Parse([]byte(holding(0, c.want))))) ||
			(err == nil) != (c.error == "") || err != nil && !strings.Contains(err.Error(), c.error) {
			t.Errorf("%s: the backend holds %s, after %v", name, b.stored, err)
		}
	}
}

func TestAPushNeedsABackupTheLockAndAnUnchangedState(t *testing.T) {
	first := text(1, "first")
	for name, c := range map[string]struct {
		theirs      string
		lock        error
		ours        string
		noBackups   bool
		want, error string
	}{
		"nothing in the way": {theirs: first, want: text(2, "ours")},
		"another's write":    {theirs: text(2, "theirs"), want: text(2, "theirs"), error: "someone else"},
		"another's destroy":  {error: "someone else"},
		"a held lock":        {theirs: first, lock: ErrLockHeld, want: first, error: "holds"},
		"nowhere to back up": {theirs: first, noBackups: true, want: first, error: "cannot back it up"},
		"a wrong edit":       {theirs: first, ours: strings.Replace(first, `"l"`, `"other"`, 1), want: first, error: "is not valid"},
	} {
		b := &backend{stored: first}
		b.whileWaiting = func() error { b.stored = c.theirs; return c.lock }
		s := &Store{Terraform: b, Backups: BackupDirs{t.TempDir()}, Encrypted: func() bool { return false }}
		if c.noBackups {
			s.Backups = nil
		}
		backup, err := s.Write(must(s.Read()), []byte(cmp.Or(c.ours, text(1, "ours"))))
		if b.stored != c.want || (err == nil) != (c.error == "") || err != nil && !strings.Contains(err.Error(), c.error) {
			t.Errorf("%s: the backend holds %s, after %v", name, b.stored, err)
		}
		if err == nil && string(must(os.ReadFile(backup))) != first {
			t.Errorf("%s: the backup is not the old state", name)
		}
	}
}

func TestUndoAndReadBackNoticeALaterWrite(t *testing.T) {
	s := localStore(t)
	must(s.Write(must(s.Read()), []byte(text(1, "ours"))))
	ours := must(s.Read()).State
	must(s.ReadBack(ours))
	must(0, os.WriteFile(s.Path, []byte(text(3, "theirs")), 0o640))
	if _, err := s.ReadBack(ours); err == nil {
		t.Error("another's state was read back as tfmend's")
	}
	if _, err := s.Undo(); err == nil {
		t.Error("the undo went through")
	}
	s.want(t, text(3, "theirs"))
}

func TestDigestIsTheHashOfTheDecodedState(t *testing.T) {
	for _, resources := range []string{``, `, "resources": []`, `, "resources": [{"name": "<a>", "instances": []}, {"z": 1.10, "instances": [{"b": [1, {}], "a": "é"}, {}], "a": [2]}]`} {
		data := `{"lineage": "l", "outputs": {"b": 1, "a": 12345678901234567890}` + resources + `}`
		var whole struct{ Lineage, Outputs, Resources any }
		d := json.NewDecoder(strings.NewReader(data))
		d.UseNumber()
		must(0, d.Decode(&whole))
		if got, want := digest([]byte(data)), Fingerprint(must(json.Marshal(whole))); got != want {
			t.Errorf("%s: got %s, want %s", data, got, want)
		}
	}
}
