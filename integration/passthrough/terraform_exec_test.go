//go:build unix

package passthrough

import (
	"strings"
	"testing"

	"github.com/hashicorp/terraform-exec/tfexec"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestTerraformExec(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	k := p.Cluster()
	p.Connect(k, stack.Helm)
	p.Write("main.tf", harness.HelmRelease+`output "revision" { value = helm_release.app.metadata[0].revision }`)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	open := func(binary string) *tfexec.Terraform {
		tf, err := tfexec.NewTerraform(p.Dir, binary)
		must(err)
		env := map[string]string{}
		for _, entry := range p.Environ() {
			name, value, _ := strings.Cut(entry, "=")
			env[name] = value
		}
		must(tf.SetEnv(tfexec.CleanEnv(env)))
		return tf
	}
	ctx, plain, tf := t.Context(), open(harness.Path(t, stack.Terraform)), open(harness.Tfmend(t))
	plan := func(tf *tfexec.Terraform, value string) (changes bool) {
		t.Helper()
		changes, err := tf.Plan(ctx, tfexec.Out("saved"), tfexec.Var("value="+value))
		must(err)
		return changes
	}

	version, _, err := tf.Version(ctx, true)
	must(err)
	fixture.WantEqual(t, "the version", "terraform-"+version.String(), stack.Terraform.Name())
	must(tf.Apply(ctx))

	deployed := p.State().Raw
	plan(plain, "lost")
	k.Expire()
	if err := plain.Apply(ctx, tfexec.DirOrPlan("saved")); err == nil || plan(plain, "lost") {
		t.Errorf("want plain Terraform to fail and then plan nothing; its error: %v", err)
	}
	p.Write("terraform.tfstate", deployed)

	fixture.WantEqual(t, "the plan has changes", plan(tf, "saved"), true)
	k.Expire()
	must(tf.Apply(ctx, tfexec.DirOrPlan("saved")))
	fixture.WantEqual(t, "the value after a saved plan", k.HelmValue(), "saved")

	var stream, stderr strings.Builder
	tf.SetStderr(&stderr)
	k.ExpireAt(fixture.HelmUpgrade)
	must(tf.ApplyJSON(ctx, &stream, tfexec.Var("value=streamed")))
	fixture.WantEqual(t, "the value after a -json apply", k.HelmValue(), "streamed")
	fixture.WantEqual(t, "version lines", strings.Count(stream.String(), `"type":"version"`), 1)
	fixture.WantEqual(t, "error lines", strings.Count(stream.String(), `"@level":"error"`), 0)
	fixture.WantEqual(t, "stderr", stderr.String(), "")

	outputs, err := tf.Output(ctx)
	must(err)
	fixture.WantEqual(t, "the output", string(outputs["revision"].Value), "3")
	fixture.WantEqual(t, "the next plan has changes", plan(plain, "streamed"), false)

	k.ExpireAt(stack.Any)
	must(tf.Destroy(ctx))
	fixture.WantEqual(t, "ConfigMaps after destroy", k.Names("configmaps"), nil)
	fixture.WantEqual(t, "applies, with three retries", p.Calls().Applies(), 7)
}
