//go:build unix

package retry

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestCoderExpiryKeepsThePlansParameters(t *testing.T) {
	t.Parallel()
	template := strings.Replace(harness.HelmRelease, "= var.value", `= "${local.size} ${var.image}"`, 1)
	w, k := fixture.NewCoderWorkspace(t, template, stack.Helm)
	plain := w.Prepare(harness.Path(t, stack.Terraform), "start")
	plain.Shortcut().WantCode(0)
	deployed := w.StoredState
	w.Size = "large"

	plain.Plan().WantCode(0)
	k.Expire()
	plain.Finish(plain.StartApply()).WantCode(1).WantOutput("provide credentials")
	plain.Plan().WantCode(0).WantOutput("0 to change")
	fixture.WantEqual(t, "the cluster after plain Terraform", k.HelmValue(), "small none")
	w.StoredState = deployed

	keptFiles := func(b fixture.CoderBuild) []string {
		files, _ := filepath.Glob(b.File(".terraform/tfmend-plan-*")) // the pattern is valid
		return files
	}
	// Even without the plan's variables, the parameter does not fall back to its default.
	b := w.Prepare(fixture.LinkAsTerraform(t), "start")
	b.Plan().WantCode(0)
	for _, file := range keptFiles(b) {
		w.Remove(file)
	}
	k.Expire()
	fixture.ReadAsCoder(t, b.Finish(b.StartApply())).WantCode(0).WantApplies(2)
	fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "large none")
	w.Size = "huge"

	w.Setenv("DAEMON_SECRET", "not-for-the-disk")
	b = w.Prepare(fixture.LinkAsTerraform(t), "start")
	_, apply := b.PlanAndApply(func() {
		k.Expire()
		files := keptFiles(b)
		if len(files) != 1 {
			t.Fatalf("the plan's variables are in %q, want one file", files)
		}
		if info, err := os.Stat(files[0]); err != nil || info.Mode() != 0o600 || strings.Contains(w.Read(files[0]), "not-for-the-disk") {
			t.Errorf("want a private file with Coder's variables alone: %v, %v", info, err)
		}
	})
	apply.WantApplies(2).WantMessage("helm_release.app").WantOutput("1 changed")
	fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "huge none")
	fixture.WantEqual(t, "files of variables after the apply", keptFiles(b), nil)
	w.Prepare(harness.Path(t, stack.Terraform), "start").Plan().WantCode(0).WantOutput("0 to change")
}

// A shell in a workspace, or a pipeline that pushes templates, has Coder's
// tokens too. It may upload its data directory.
func TestCoderTokensOutsideABuildAreNotKept(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.Write("main.tf", `resource "terraform_data" "a" {}`)
	p.Setenv("CODER_WORKSPACE_NAME", "dev")
	p.Setenv("CODER_SESSION_TOKEN", "a-session-token")
	p.Tfmend("plan", "-out=saved").WantCode(0).WantSilence()
	fixture.WantEqual(t, "files that hold the token", fixture.FilesHolding(t, "a-session-token", p.Dir, p.BackupDir), nil)
}

func TestCoderCancel(t *testing.T) {
	t.Parallel()
	template := fixture.ConfigMap("disk", "local.size", "") + `
resource "terraform_data" "slow" {
  depends_on = [kubernetes_config_map.disk]
  provisioner "local-exec" { command = "echo work''ing; exec sleep 600" }
}
`
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 1, syscall.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			w, k := fixture.NewCoderWorkspace(t, template, stack.Kubernetes)
			b := w.Prepare(fixture.LinkAsTerraform(t), "start")
			b.Plan().WantCode(0)

			apply := b.StartApply()
			apply.Await("working")
			apply.Signal(signal)

			// After SIGKILL, this output can only have come by way of the guard.
			r := b.Finish(apply).WantCode(code).WantApplies(1).WantOutput("Interrupt received")
			if strings.Contains(r.Stdout, "Two interrupts") || r.Stderr != "" {
				t.Errorf("want one graceful stop\n%s", r)
			}
			fixture.WantEqual(t, "the state", w.ParseState(w.StoredState).Addresses(), []string{"kubernetes_config_map.disk", "terraform_data.slow"})
			fixture.WantEqual(t, "a lock is left", w.Exists(b.File(".terraform.tfstate.lock.info")), false)

			b.Transition = "destroy"
			b.Plan().WantCode(0)
			b.Finish(b.StartApply()).WantCode(0)
			fixture.WantEqual(t, "disks after deleting the workspace", k.Names("configmaps"), nil)
		})
	}
}

// If this call fails, Coder silently downloads a Terraform of its own.
func TestCoderVersionCheckOnAColdCache(t *testing.T) {
	t.Parallel()
	check := func(m fixture.BareMachine, path ...string) harness.Result {
		link := fixture.LinkAsTerraform(t)
		m.SetPath(append([]string{filepath.Dir(link)}, path...)...)
		r := m.Run(m.Command(link, "version", "-json")).WantCode(0)
		fixture.WantEqual(t, "stderr", r.Stderr, "")
		return r
	}

	image := fixture.NewBareMachine(t, "1.15.5")
	got := check(image, filepath.Dir(harness.Path(t, stack.Terraform)))
	fixture.WantEqual(t, "the answer beside the image's Terraform", got.Stdout, image.Terraform("version", "-json").Stdout)
	fixture.WantEqual(t, "requests to the mirror", image.Site.Requests(), 0)

	bare := fixture.NewBareMachine(t, "1.13.5", "1.15.5")
	bare.Setenv("TFMEND_VERSION", "1.13.5")
	cold := check(bare).WantOutput("1.13.5")
	fixture.WantEqual(t, "the answer after an install", cold.Stdout, check(bare).Stdout)
	fixture.WantEqual(t, "downloads", bare.Site.Downloads(), 1)
}
