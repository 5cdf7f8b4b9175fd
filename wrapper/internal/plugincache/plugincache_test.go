//go:build unix

package plugincache

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"tfmend/rules"
	"tfmend/wrapper/internal/report"
)

var lostRace = []rules.Diagnostic{{}}

func TestWhoWaitsForWhom(t *testing.T) {
	commands := map[string]func(Cache) func(){
		"init":       func(c Cache) func() { return c.Enter(t.Context(), true, nil) },
		"plan":       func(c Cache) func() { return c.Enter(t.Context(), false, nil) },
		"init again": func(c Cache) func() { return c.Enter(t.Context(), true, lostRace) },
		"plan again": func(c Cache) func() { return c.Enter(t.Context(), false, lostRace) },
	}
	for holder, blocked := range map[string][]string{
		"init":       {"init", "init again", "plan again"},
		"plan":       {"init again"},
		"init again": {"init", "plan", "init again", "plan again"},
		"plan again": {"init", "init again"},
	} {
		for name, enter := range commands {
			var waited, gaveUp bool
			// With no patience, each wait reaches its bound at once.
			c := Cache{Dir: t.TempDir(), Emit: func(e report.Event) {
				waited, gaveUp = waited || e.Action == "waited", e.Level == report.Warning
			}}
			release := commands[holder](c)
			enter(c)()
			if want := slices.Contains(blocked, name); waited != want || gaveUp != want {
				t.Errorf("%s beside %s: waited %t and gave up %t, want %t", name, holder, waited, gaveUp, want)
			}
			release()
			waited = false
			if enter(c)(); waited {
				t.Errorf("%s waited after %s had ended", name, holder)
			}
		}
	}
}

func TestMissingCacheIsNeitherMadeNorWaitedFor(t *testing.T) {
	c := Cache{Dir: filepath.Join(t.TempDir(), "none"), Emit: func(e report.Event) { t.Error(e.Text) }}
	c.Enter(t.Context(), true, lostRace)()
	if _, err := os.Stat(c.Dir); err == nil {
		t.Error("the directory was made")
	}
}

func TestFind(t *testing.T) {
	for _, c := range []struct{ file, text, variable, want string }{
		{".terraformrc", `plugin_cache_dir = "$HOME/a"`, "", "~/a"},
		{".terraformrc", "# ours\r\n\r\n  plugin_cache_dir=\"${HOME}/a b\" # shared\r\n", "", "~/a b"},
		{".terraformrc", `plugin_cache_dir = "/a"`, "/b", "/b"},
		{".terraformrc", "# plugin_cache_dir = \"/a\"\nplugin_cache_may_break_dependency_lock_file = true", "", ""},
		{".terraform.d/ours.tfrc.json", `{"disable_checkpoint": true, "plugin_cache_dir": "C:\\a"}`, "", `C:\a`},
	} {
		env := map[string]string{"HOME": t.TempDir(), "TF_PLUGIN_CACHE_DIR": c.variable}
		path := filepath.Join(env["HOME"], c.file)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(c.text), 0o644); err != nil {
			t.Fatal(err)
		}
		if c.want != "" && c.want[0] == '~' {
			c.want = env["HOME"] + c.want[1:]
		}
		if got := Find(func(name string) string { return env[name] }); got != c.want {
			t.Errorf("%q: got %q, want %q", c.text, got, c.want)
		}
	}
}
