package inputs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/plantest"
	"tfmend/wrapper/internal/tfcli"
)

const cloudConfig = `
variable "key" {}
variable "size" {}
provider "cloud" { password = var.key }
resource "cloud_thing" "plain" { size = var.size }
`

func sourcesOf(text string) config.Sources {
	sources := config.Sources{}
	sources.Add("", "main.tf", []byte(text))
	return sources
}

func wantError(t *testing.T, what string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", what, err, want)
	}
}

func freezeApply(tf *tfcli.Client) Frozen {
	apply := config.ParseCommand([]string{"apply"}, func(string) string { return "" })
	return Freeze(tf, apply, func() (*planfile.File, error) { return nil, nil })
}

// moduleWith returns a client for a new directory, and a function that writes a file in it.
func moduleWith(t *testing.T, conf string) (*tfcli.Client, func(name, text string)) {
	dir := t.TempDir()
	write := func(name, text string) { plantest.Must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	write("main.tf", conf)
	return tfcli.New(tfcli.Options{Dir: config.FindDir(dir, "")}), write
}

func TestInputsMayChangeOnlyInTheirCredentials(t *testing.T) {
	const values, generated = "key = \"dead\"\nsize = 1\n", "provider \"other\" {\n  token = \"dead\"\n  host = \"a\"\n}\n"
	for name, c := range map[string]struct{ file, text, want string }{
		"line ends":            {"main.tf", strings.ReplaceAll(cloudConfig, "\n", "\r\n"), ""},
		"a resource":           {"main.tf", strings.Replace(cloudConfig, `"plain"`, `"renamed"`, 1), "main.tf has changed"},
		"a new file":           {"more.tf", "", "more.tf has changed"},
		"a provider's token":   {"provider.tf", strings.Replace(generated, "dead", "a live one", 1), ""},
		"a provider's host":    {"provider.tf", strings.Replace(generated, `"a"`, `"b"`, 1), "provider.tf has changed"},
		"a credential's value": {"terraform.tfvars", strings.Replace(values, "dead", "live", 1), ""},
		"another value":        {"terraform.tfvars", strings.Replace(values, "1", "2", 1), "more than its credentials"},
		"a new var file":       {"a.auto.tfvars", "size = 2", "more than its credentials"},
	} {
		tf, write := moduleWith(t, cloudConfig)
		write("terraform.tfvars", values)
		write("provider.tf", generated)
		f := freezeApply(tf)
		write(c.file, c.text)
		wantError(t, name, f.Check(), c.want)
	}
}

func TestTheDirectoryMustBeThePlans(t *testing.T) {
	plan := plantest.Must(planfile.Parse(plantest.File(plantest.Message(), plantest.State(1))))
	wantError(t, "the same", Frozen{}.checkConfiguration(sourcesOf("# approved\n"), nil, plan), "")
	wantError(t, "another file", Frozen{}.checkConfiguration(sourcesOf("# edited\n"), nil, plan), "not as it was")
	wantError(t, "another lock", Frozen{}.checkConfiguration(sourcesOf("# approved\n"), map[string]string{"a/b": "2"}, plan), "is now at")
}

func TestTheRefreshCommandRenewsOnlyCredentials(t *testing.T) {
	tf, _ := moduleWith(t, cloudConfig)
	tf.Env = config.Env{"TF_VAR_key=dead", "TF_VAR_size=1"}
	printed := config.Env{"TF_VAR_key=live", "TF_VAR_size=2"}
	in := plantest.Must(freezeApply(tf).Renew(nil, tf.Env.With(printed...), printed))
	if env := in.planEnv; len(in.Renewed) != 1 || env.Get("TF_VAR_key") != "live" || env.Get("TF_VAR_size") != "1" {
		t.Errorf("renewed %s, with the environment %q", in.Renewed, env)
	}
}
