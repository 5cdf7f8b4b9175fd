//go:build unix

package install

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
	"tfmend/internal/mirrortest"
)

func TestPinSourcesInOrderThroughChdir(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t, "1.2.0", "1.3.0", "1.4.0", "1.5.0", "1.6.0", "1.7.0", "1.9.0")
	m.Write("main.tf", `terraform { required_version = "0.1.0" }`)
	m.Write("live/app/main.tf", "")
	homePin := filepath.Join(m.Home, ".terraform-version")

	// Each step adds a source that outranks all those before it.
	steps := []struct {
		add  func()
		want string
	}{
		{func() {}, "1.9.0"},
		{func() { m.WriteScript("bin/terraform", string(mirrortest.Fake("1.8.0"))); m.SetPath("bin") }, "1.8.0"},
		{func() { m.Write("live/app/main.tf", `terraform { required_version = "< 1.8" }`) }, "1.7.0"},
		{func() { m.Write(homePin, "v1.6.0") }, "1.6.0"},
		{func() { m.Write("live/.tool-versions", "helm 3.0.0\nterraform 1.5.0\n") }, "1.5.0"},
		{func() { m.Write("live/app/.terraform-version", "\ufeff# pinned\r\n1.4.0\r\n") }, "1.4.0"},
		{func() { m.Setenv("TFENV_TERRAFORM_VERSION", "1.3.0") }, "1.3.0"},
		{func() { m.Setenv("TFMEND_VERSION", "~> 1.2.0") }, "1.2.0"},
		{func() { m.Setenv("TFMEND_TERRAFORM", "bin/terraform") }, "1.8.0"},
	}
	for _, step := range steps {
		step.add()
		m.Tfmend("-chdir=live/app", "fmt").WantCode(0).WantOutput("fake " + step.want + " -chdir=live/app fmt")
	}
}

func TestSignedInstallOfRealTerraform(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t)
	m.Site.Add("1.13.5", []byte(m.Read(harness.Path(t, stack.Terraform))))

	want := m.Terraform("version", "-json").WantCode(0).Stdout
	if cold := m.Tfmend("version", "-json").WantCode(0); cold.Stdout != want || cold.Stderr != "" {
		t.Errorf("want Terraform's own output and nothing else\n%s", cold)
	}

	m.Site.Close()
	m.Write(".terraform-version", "1.13.5")
	m.Write("main.tf", `resource "terraform_data" "a" {}`)
	m.Tfmend("apply", "-auto-approve").WantCode(0).WantOutput("1 added").WantSilence()
	m.Write("main.tf", `terraform { required_version = `)
	m.Remove(".terraform-version")
	m.Tfmend("fmt").WantCode(2).WantOutput("main.tf line 1").WantSilence()
}

func TestSixteenColdStartsDownloadOnce(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t, "1.5.7")
	m.Write(".terraform-version", "1.5.7")
	var running sync.WaitGroup
	for range 16 {
		cmd := m.TfmendCommand("fmt")
		running.Go(func() {
			if out, err := cmd.CombinedOutput(); err != nil || !strings.HasSuffix(string(out), "fake 1.5.7 fmt\n") {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
	running.Wait()
	if n := m.Site.Downloads(); n != 1 {
		t.Errorf("downloaded %d times", n)
	}
}

func TestFailedInstallNamesItsCause(t *testing.T) {
	t.Parallel()
	tests := map[string]func(fixture.BareMachine){
		"checksum does not match": func(m fixture.BareMachine) { m.Site.SetFault(mirrortest.TamperedArchive) },
		"signature":               func(m fixture.BareMachine) { m.Site.SetFault(mirrortest.BadSignature) },
		"cut short":               func(m fixture.BareMachine) { m.Site.SetFault(mirrortest.CutDownload) },
		"no such version":         func(m fixture.BareMachine) { m.Write(".terraform-version", "1.5.99") },
		"connection refused":      func(m fixture.BareMachine) { m.Site.Close() },
		"set TFMEND_HOME":         func(m fixture.BareMachine) { m.Setenv("TFMEND_HOME", "/dev/null/home") },
	}
	for cause, spoil := range tests {
		t.Run(cause, func(t *testing.T) {
			m := fixture.NewBareMachine(t, "1.5.7")
			m.Write(".terraform-version", "1.5.7")
			spoil(m)
			r := m.Tfmend("fmt").WantCode(1).WantMessage(cause)
			if left := m.Leftovers(); r.Stdout != "" || len(left) > 0 {
				t.Errorf("left behind: %q\n%s", left, r)
			}
		})
	}
}

// A limit on file size fails writes as a full disk does, and needs no privilege.
func TestInstallThatCannotWrite(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t)
	m.Write(".terraform-version", "1.5.7")
	// This compresses to almost nothing, and still runs when cut short.
	m.Site.Add("1.5.7", append(mirrortest.Fake("1.5.7"), strings.Repeat("\n", 4<<20)...))
	for blocks, cause := range map[int]string{1: "file too large", 1000: "the disk is full"} {
		script := fmt.Sprintf(`ulimit -f %d; exec "$0" fmt`, blocks)
		m.Run(m.Command("/bin/sh", "-c", script, harness.Tfmend(t))).WantCode(1).WantMessage(cause)
		if left := m.Leftovers(); len(left) > 0 {
			t.Errorf("left behind: %q", left)
		}
	}
}

func TestKilledInstallIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t, "1.5.7")
	m.Write(".terraform-version", "1.5.7")
	m.Site.SetFault(mirrortest.StalledDownload)

	for _, point := range []string{"index.json", ".sig", "SUMS", ".zip"} {
		reached := make(chan struct{})
		reach := sync.OnceFunc(func() { close(reached) })
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, point) {
				reach()
			}
			m.Site.ServeHTTP(w, r)
		}))
		m.Setenv("TFMEND_MIRROR", front.URL)
		killInstallAt(t, m.TfmendCommand("fmt"), reached)
		front.Close()
		if m.Exists(filepath.Join(m.Getenv("TFMEND_HOME"), "versions", "1.5.7")) {
			t.Fatalf("a version is visible after a kill at %s", point)
		}
	}

	m.Site.SetFault(mirrortest.Healthy)
	m.Setenv("TFMEND_MIRROR", m.Site.URL)
	m.Tfmend("fmt").WantCode(0).WantOutput("fake 1.5.7")
	if left := m.Leftovers(); !slices.Equal(left, []string{"versions/1.5.7/terraform"}) {
		t.Errorf("left behind: %q", left)
	}
}

func killInstallAt(t *testing.T, cmd *exec.Cmd, reached <-chan struct{}) {
	t.Helper()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err := <-ended:
		t.Fatalf("ended before it could be killed: %v", err)
	case <-reached:
	}
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	<-ended
}

func TestTfmendNeverRunsItself(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t, "1.5.7")
	tfmend := harness.Tfmend(t)
	disguises := []string{
		m.Place("copy1", tfmend, "cp"),
		m.Place("copy2", tfmend, "cp"),
		m.Place("link", tfmend, "ln", "-s"),
		m.WriteScript("script/terraform", fmt.Sprintf(`exec '%s' "$@"`, tfmend)),
		m.WriteScript("shims/terraform", fmt.Sprintf(`'%s' "$@" -no-color`, tfmend)),
	}
	m.WriteScript("clean/terraform", fmt.Sprintf(`exec /usr/bin/env -i PATH="$PATH" TFMEND_MIRROR=%s '%s' "$@"`, m.Site.URL, tfmend))
	m.WriteScript("real/terraform", string(mirrortest.Fake("1.6.0")))

	m.SetPath("copy1", "copy2", "link", "script", "shims", "clean", "real")
	for _, start := range disguises {
		m.Run(m.Command(start, "fmt")).WantCode(0).WantOutput("fake 1.6.0 fmt").WantSilence()
	}

	m.SetPath("copy1", "copy2", "link", "script", "shims", "clean")
	m.Tfmend("fmt").WantCode(0).WantOutput("fake 1.5.7 fmt").WantMessage("installing Terraform 1.5.7")

	// With no cache, nothing is known of the scripts beforehand.
	m.Setenv("TFMEND_HOME", "/dev/null/home")
	for _, disguise := range disguises {
		m.Setenv("TFMEND_TERRAFORM", disguise)
		for _, command := range []string{"fmt", "plan"} {
			m.Tfmend(command).WantCode(1).WantMessage("TFMEND_TERRAFORM", "tfmend itself")
		}
	}
}

func TestProvisionerCanCallTerraform(t *testing.T) {
	t.Parallel()
	terraform := harness.Path(t, stack.Terraform)
	for name, supply := range map[string]func(fixture.BareMachine){
		"binary": func(m fixture.BareMachine) { m.Place("real", terraform, "ln", "-s") },
		"script": func(m fixture.BareMachine) { m.WriteScript("real/terraform", fmt.Sprintf(`exec '%s' "$@"`, terraform)) },
	} {
		t.Run(name, func(t *testing.T) {
			m := fixture.NewBareMachine(t)
			supply(m)
			m.Place("wrapper", harness.Tfmend(t), "ln", "-s")
			m.SetPath("wrapper", "real")
			m.Write("inner/main.tf", `output "who" { value = "the inner module" }`)
			m.Write("main.tf", `
resource "terraform_data" "outer" {
  provisioner "local-exec" {
    working_dir = "inner"
    command     = "terraform apply -auto-approve"
  }
}`)
			m.Tfmend("apply", "-auto-approve").WantCode(0).WantOutput("the inner module", "1 added").WantSilence()
		})
	}
}
