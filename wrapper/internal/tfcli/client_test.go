package tfcli

import (
	"slices"
	"strings"
	"testing"

	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/workdir"
)

func TestAComposedCallTakesNothingFromTheUsersDefaults(t *testing.T) {
	c := New(Options{Dir: workdir.Dir{Chdir: "live"}, Env: cmdline.Env{"TF_CLI_ARGS=-auto-approve", "TF_CLI_ARGS_plan=-destroy", "A=b"}})
	call := c.Compose("plan -json", cmdline.Flags{{Name: "var", Value: "key=a secret", From: "TF_CLI_ARGS"}}.With("lock", "true"))
	if got := strings.Join(call.Args, " "); got != "-chdir=live plan -json -lock=true" {
		t.Errorf("the arguments are %s", got)
	}
	if want := (cmdline.Env{"A=b", "TF_CLI_ARGS_plan='-var=key=a secret'"}); !slices.Equal(call.Env, want) {
		t.Errorf("the environment is %q", call.Env)
	}
}
