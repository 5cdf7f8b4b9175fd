package tfcli

import (
	"slices"
	"strings"
	"testing"

	"tfmend/wrapper/internal/config"
)

func TestAComposedCallTakesNothingFromTheUsersDefaults(t *testing.T) {
	c := New(Options{Dir: config.Dir{Chdir: "live"}, Env: config.Env{"TF_CLI_ARGS=-auto-approve", "TF_CLI_ARGS_plan=-destroy", "A=b"}})
	call := c.Compose("plan -json", config.Flags{{Name: "var", Value: "key=a secret", From: "TF_CLI_ARGS"}}.With("lock", "true"))
	if got := strings.Join(call.Args, " "); got != "-chdir=live plan -json -lock=true" {
		t.Errorf("the arguments are %s", got)
	}
	if want := (config.Env{"A=b", "TF_CLI_ARGS_plan='-var=key=a secret'"}); !slices.Equal(call.Env, want) {
		t.Errorf("the environment is %q", call.Env)
	}
}
