package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"tfmend/internal/shell"

	"github.com/mattn/go-shellwords"
)

func TestParse(t *testing.T) {
	for _, c := range []struct{ line, general, named, want string }{
		{"-chdir=a apply -var x=1 --auto-approve", "", "", `"a" "apply" [-var=x=1 -auto-approve] "" true`},
		{"apply -lock-timeout 5s saved -no-color", "", "", `"" "apply" [-lock-timeout=5s -no-color] "saved" true`},
		{"apply -- -odd", "", "", `"" "apply" [] "-odd" true`},
		{"apply -c", "-b", `-a='x y'`, `"" "apply" [-a=x y -b -c] "" true`},
		{"apply", "saved", "", `"" "apply" [] "saved" true`},
		{"apply", "'open", "", `"" "" [] "" false`},
		{"apply -help", "", "", `"" "apply" [-help] "" false`},
		{"apply -version", "", "", `"" "version" [-version] "" false`},
		{"-json apply", "", "", `"" "" [] "" false`},
		{"fmt -", "", "", `"" "fmt" [] "" false`},
		{"mend doctor", "-version 'open", "", `"" "mend" [] "" false`},
		{"", "", "", `"" "" [] "" false`},
	} {
		env := map[string]string{"TF_CLI_ARGS": c.general, "TF_CLI_ARGS_apply": c.named}
		cmd := ParseCommand(strings.Fields(c.line), func(key string) string { return env[key] })
		if got := fmt.Sprintf("%q %q %s %q %t", cmd.Chdir, cmd.Name, cmd.Flags.Args(), cmd.PlanFile(), cmd.Watched()); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestLastFlagWins(t *testing.T) {
	flags := ParseCommand([]string{"plan", "-lock=false", "-lock", "-json", "-json=0", "-out=a", "-out", "b"}, func(string) string { return "" }).Flags
	if !flags.Bool("lock", false) || flags.Bool("json", true) || !flags.Bool("input", true) || flags.Value("out") != "b" {
		t.Errorf("misread %v", flags)
	}
}

func FuzzArguments(f *testing.F) {
	f.Add("-chdir=x\x00apply\x00-var\x00a='b' \"c\" $(d) `e` \\\n\x00saved", "-no-color")
	f.Add("plan\x00-target=a.b[\"x;y|z\"]\x00--\x00", "-var 'a=b'")
	f.Fuzz(func(t *testing.T, line, variable string) {
		args := strings.Split(line, "\x00")
		cmd := ParseCommand(slices.Clone(args), func(string) string { return variable })
		if !slices.Equal(cmd.Args, args) {
			t.Fatalf("the arguments became %q", cmd.Args)
		}
		// Flags travel to tfmend's own calls through TF_CLI_ARGS, which this library reads.
		flags := cmd.Flags.Args()
		if back, err := shellwords.Parse(shell.Quote(flags...)); utf8.ValidString(line) && (err != nil || !slices.Equal(back, flags)) {
			t.Fatalf("%q came back as %q (%v)", flags, back, err)
		}
	})
}

func TestApplyOfAPlanKeepsItsOwnFlags(t *testing.T) {
	const terraform = "-lock=false -lock-timeout=5s -parallelism=2 -state=s " +
		"-json -no-color -compact-warnings -input=false -backup=b -auto-approve"
	const openTofu = "-json-into=f -suppress-forget-errors -show-sensitive -consolidate-warnings=false -deprecation=module:none"
	const planning = "-var=a=1 -var-file=v -target=a.b -exclude=a.c -replace=a.b -refresh=false -destroy"
	cmd := ParseCommand(strings.Fields("apply "+planning+" "+terraform+" "+openTofu), func(string) string { return "" })
	if got := strings.Join(cmd.Flags.OfApplyingAPlan().Args(), " "); got != terraform+" "+openTofu {
		t.Errorf("kept %s", got)
	}
}
