//go:build unix

package integration

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestCoderWorkspaceStuckOnNullIdentity(t *testing.T) {
	t.Parallel()
	const pod = "kubernetes_pod.stuck[0]"
	template := configMap("disk", "local.size", "") +
		strings.Replace(harness.StuckPod, "  metadata {", "  count = local.start_count\n  metadata {", 1)

	for transition, want := range map[string]struct{ pods, disks, state []string }{
		"start":   {[]string{"stuck"}, []string{"disk"}, []string{"kubernetes_config_map.disk", pod}},
		"stop":    {nil, []string{"disk"}, []string{"kubernetes_config_map.disk"}},
		"destroy": {},
	} {
		t.Run(transition, func(t *testing.T) {
			t.Parallel()
			w, k := newCoderWorkspace(t, template, stack.Kubernetes)
			plain := w.prepare(harness.Path(t, stack.Terraform), "start")
			plain.shortcut().WantCode(1)
			plain.transition = transition
			plain.plan().WantCode(1).WantOutput(identityError)

			k.StartPods()
			w.Write("main.tf", patiently(template))
			plan, apply := w.prepare(linkAsTerraform(t), transition).run(func() {})
			plan.WantMessage(pod)
			apply.WantApplies(1).WantSilence()

			state := w.ParseState(w.state)
			wantEqual(t, "pods", k.Names("pods"), want.pods)
			wantEqual(t, "disks", k.Names("configmaps"), want.disks)
			wantEqual(t, "the state", state.Addresses(), want.state)
			if i := state.Instances[pod]; i.Tainted() || i.NullIdentity() {
				t.Errorf("the pod is still damaged in the state: %+v", i)
			}
		})
	}
}

func TestCoderExpiryKeepsThePlansParameters(t *testing.T) {
	t.Parallel()
	template := strings.Replace(harness.HelmRelease, "= var.value", `= "${local.size} ${var.image}"`, 1)
	w, k := newCoderWorkspace(t, template, stack.Helm)
	plain := w.prepare(harness.Path(t, stack.Terraform), "start")
	plain.shortcut().WantCode(0)
	deployed := w.state
	w.size = "large"

	plain.plan().WantCode(0)
	k.Expire()
	plain.finish(plain.startApply()).WantCode(1).WantOutput("provide credentials")
	plain.plan().WantCode(0).WantOutput("0 to change")
	wantEqual(t, "the cluster after plain Terraform", k.HelmValue(), "small none")
	w.state = deployed

	keptFiles := func(b coderBuild) []string {
		files, _ := filepath.Glob(b.file(".terraform/tfmend-plan-*")) // the pattern is valid
		return files
	}
	// Even without the plan's variables, the parameter does not fall back to its default.
	b := w.prepare(linkAsTerraform(t), "start")
	b.plan().WantCode(0)
	for _, file := range keptFiles(b) {
		w.Remove(file)
	}
	k.Expire()
	readAsCoder(t, b.finish(b.startApply())).WantCode(0).WantApplies(2)
	wantEqual(t, "the value in the cluster", k.HelmValue(), "large none")
	w.size = "huge"

	w.Setenv("DAEMON_SECRET", "not-for-the-disk")
	b = w.prepare(linkAsTerraform(t), "start")
	_, apply := b.run(func() {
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
	wantEqual(t, "the value in the cluster", k.HelmValue(), "huge none")
	wantEqual(t, "files of variables after the apply", keptFiles(b), nil)
	w.prepare(harness.Path(t, stack.Terraform), "start").plan().WantCode(0).WantOutput("0 to change")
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
	wantEqual(t, "files that hold the token", filesHolding(t, "a-session-token", p.Dir, p.BackupDir), nil)
}

func TestCoderCancel(t *testing.T) {
	t.Parallel()
	template := configMap("disk", "local.size", "") + `
resource "terraform_data" "slow" {
  depends_on = [kubernetes_config_map.disk]
  provisioner "local-exec" { command = "echo work''ing; exec sleep 600" }
}
`
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 1, syscall.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			w, k := newCoderWorkspace(t, template, stack.Kubernetes)
			b := w.prepare(linkAsTerraform(t), "start")
			b.plan().WantCode(0)

			apply := b.startApply()
			apply.Await("working")
			apply.Signal(signal)

			// After SIGKILL, this output can only have come by way of the guard.
			r := b.finish(apply).WantCode(code).WantApplies(1).WantOutput("Interrupt received")
			if strings.Contains(r.Stdout, "Two interrupts") || r.Stderr != "" {
				t.Errorf("want one graceful stop\n%s", r)
			}
			wantEqual(t, "the state", w.ParseState(w.state).Addresses(), []string{"kubernetes_config_map.disk", "terraform_data.slow"})
			wantEqual(t, "a lock is left", w.Exists(b.file(".terraform.tfstate.lock.info")), false)

			b.transition = "destroy"
			b.plan().WantCode(0)
			b.finish(b.startApply()).WantCode(0)
			wantEqual(t, "disks after deleting the workspace", k.Names("configmaps"), nil)
		})
	}
}

// If this call fails, Coder silently downloads a Terraform of its own.
func TestCoderVersionCheckOnAColdCache(t *testing.T) {
	t.Parallel()
	check := func(m bareMachine, path ...string) harness.Result {
		link := linkAsTerraform(t)
		m.setPath(append([]string{filepath.Dir(link)}, path...)...)
		r := m.Run(m.Command(link, "version", "-json")).WantCode(0)
		wantEqual(t, "stderr", r.Stderr, "")
		return r
	}

	image := newBareMachine(t, "1.15.5")
	got := check(image, filepath.Dir(harness.Path(t, stack.Terraform)))
	wantEqual(t, "the answer beside the image's Terraform", got.Stdout, image.Terraform("version", "-json").Stdout)
	wantEqual(t, "requests to the mirror", image.site.Requests(), 0)

	bare := newBareMachine(t, "1.13.5", "1.15.5")
	bare.Setenv("TFMEND_VERSION", "1.13.5")
	cold := check(bare).WantOutput("1.13.5")
	wantEqual(t, "the answer after an install", cold.Stdout, check(bare).Stdout)
	wantEqual(t, "downloads", bare.site.Downloads(), 1)
}
