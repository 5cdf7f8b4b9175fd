package state

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func text(serial int, value string) string {
	return fmt.Sprintf(`{"version": 4, "serial": %d, "lineage": "l", "outputs": {"o": %q}}`, serial, value)
}

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func localStore(t *testing.T) *Store {
	s := &Store{Location: Location{Path: filepath.Join(t.TempDir(), "terraform.tfstate")}, Backups: BackupDirs{t.TempDir()}}
	must(0, os.WriteFile(s.Path, []byte(text(1, "first")), 0o640))
	return s
}

func (s *Store) want(t *testing.T, content string) {
	t.Helper()
	if got := string(must(os.ReadFile(s.Path))); got != content {
		t.Errorf("the state is %s, want %s", got, content)
	}
}

func TestWriteIsInPlaceAndCanBeUndone(t *testing.T) {
	for _, value := range []string{"", "longer than the first"} {
		s := localStore(t)
		before := must(os.Stat(s.Path))
		backup := must(s.Write(must(s.Read()), []byte(text(1, value))))
		s.want(t, text(2, value))
		if !os.SameFile(before, must(os.Stat(s.Path))) || string(must(os.ReadFile(backup))) != text(1, "first") {
			t.Error("want the same file, and the old content in the backup")
		}
		must(s.Undo())
		s.want(t, text(3, "first"))
	}
}

func TestWriteFailsAfterAnothers(t *testing.T) {
	s := localStore(t)
	old := must(s.Read())
	must(0, os.WriteFile(s.Path, []byte(text(2, "theirs")), 0o640))
	if _, err := s.Write(old, []byte(text(1, "ours"))); err == nil || !strings.Contains(err.Error(), "someone else") {
		t.Errorf("got %v", err)
	}
	s.want(t, text(2, "theirs"))
	if backups := s.Backups.backups(s.key(nil)); len(backups) > 0 {
		t.Errorf("a refused write left %v", backups)
	}
}

func TestTenBackupsAreKeptForSevenDays(t *testing.T) {
	s := localStore(t)
	write := func() []backup {
		must(s.Write(must(s.Read()), []byte(text(0, "next"))))
		return s.Backups.backups(s.key(nil))
	}
	for range 11 {
		write()
	}
	backups := write()
	if len(backups) != 10 || string(must(os.ReadFile(backups[0].path))) != text(12, "next") {
		t.Fatalf("want the newest ten, got %v", backups)
	}
	for i, b := range backups {
		age := time.Duration(6+2*min(i, 1)) * 24 * time.Hour
		must(0, os.Chtimes(b.path, time.Time{}, time.Now().Add(-age)))
	}
	if left := write(); len(left) != 2 {
		t.Errorf("want the new one and the six-day-old one, got %v", left)
	}
}

func TestLocate(t *testing.T) {
	const custom = `{"backend": {"type": "local", "config": {"path": "my.tfstate", "workspace_dir": "spaces"}}}`
	for _, c := range []struct{ record, selected, workspace, flag, want string }{
		{"", "", "", "", "terraform.tfstate"},
		{"", "blue\r\n", "", "", "terraform.tfstate.d/blue/terraform.tfstate"},
		{"", "blue", "default", "", "terraform.tfstate"},
		{custom, "", "", "", "my.tfstate"},
		{`{"backend": {"type": "local", "config": {"path": 7}}}`, "", "", "", "7"},
		{`{"backend": {"type": "local", "config": {"path": null}}}`, "", "", "", "terraform.tfstate"},
		{custom, "", "green", "", "spaces/green/terraform.tfstate"},
		{custom, "", "green", "given.tfstate", "given.tfstate"},
	} {
		dir, data := t.TempDir(), t.TempDir()
		must(0, os.WriteFile(filepath.Join(data, "terraform.tfstate"), []byte(c.record), 0o600))
		must(0, os.WriteFile(filepath.Join(data, "environment"), []byte(c.selected), 0o600))
		if got := must(Locate(dir, data, c.workspace, c.flag)).Path; got != filepath.Join(dir, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
