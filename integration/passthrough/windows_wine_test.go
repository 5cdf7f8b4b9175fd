//go:build linux && wine

package passthrough

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
	"tfmend/internal/mirrortest"
)

// TestWindows runs the Windows build under Wine:
//
//	scripts/test -tags wine -run TestWindows
func TestWindows(t *testing.T) {
	w := startWine(t)
	for name, test := range map[string]func(*testing.T, *windowsProject){
		"hand-over":             windowsHandsOver,
		"install":               windowsInstalls,
		"mend":                  windowsMends,
		"resume":                windowsResumes,
		"killed in a hand-over": windowsKilled("fmt"),
		"killed while watching": windowsKilled("plan"),
		"background process":    windowsLeavesBackgroundProcess,
	} {
		t.Run(name, func(t *testing.T) { test(t, w.newProject(t)) })
	}
}

func windowsHandsOver(t *testing.T, p *windowsProject) {
	p.Write("main.tf", `variable "a" { default = "" }`+"\n"+fixture.OneResource)
	console := p.tfmendCommand("console", `-var=a=two "words" & %PATH%`)
	console.Stdin = strings.NewReader("upper(var.a)\n")
	fixture.WantEqual(t, "the answer", p.Run(console).WantCode(0).WantSilence().Stdout, `"TWO \"WORDS\" & %PATH%"`+"\n")
	p.tfmend("output", "-raw", "a", "b").WantCode(1).WantSilence()

	plain := p.Terraform("plan", "-detailed-exitcode").WantCode(2)
	watched := p.tfmend("plan", "-detailed-exitcode").WantCode(2).WantSilence()
	fixture.WantEqual(t, "a watched plan", watched.Stdout, plain.Stdout)
}

func windowsInstalls(t *testing.T, p *windowsProject) {
	site := mirrortest.New(t)
	site.OS = "windows"
	site.Add("1.13.5", []byte(p.Read(p.wine.path("winterraform.exe"))))
	p.Setenv("TFMEND_MIRROR", site.URL)
	p.Setenv("TFMEND_MIRROR_KEY", onWindows(site.KeyFile))
	p.Unsetenv("WINDOWS_TERRAFORM")
	p.Write(".terraform-version", "\ufeff1.13.5\r\n")

	p.tfmend("fmt").WantCode(0).WantMessage("1.13.5", site.URL)
	site.Close()
	p.tfmend("mend", "which").WantCode(0).WantOutput(`\versions\1.13.5\terraform.exe`)

	// Wine 8.0 reports a symbolic link as made and makes none, so a copy takes the link's place.
	p.Write("bin/terraform.exe", p.Read(p.wine.path("tfmend.exe")))
	p.Setenv("WINEPATH", onWindows(p.Path("bin")))
	p.Remove(".terraform-version")
	p.Run(p.command("cmd", "/c", "terraform", "version")).WantCode(0).WantOutput("Terraform v1.13.5").WantSilence()
}

func windowsMends(t *testing.T, p *windowsProject) {
	p.Connect(p.Cluster(), stack.Kubernetes)
	p.Write("main.tf", harness.StuckPod)
	p.Init()
	p.Terraform("apply", "-auto-approve").WantCode(1)
	p.Terraform("plan").WantCode(1).WantOutput(fixture.IdentityError)
	stuck := p.State()

	p.tfmend("plan").WantCode(0).WantMessage("kubernetes_pod.stuck")
	fixture.WantOnlyIdentitiesRemoved(t, stuck, p.State())
	fixture.WantEqual(t, "a backup was made", len(p.Backups()) > 0, true)
	p.Terraform("plan").WantCode(0)
}

func windowsResumes(t *testing.T, p *windowsProject) {
	k := p.Cluster()
	p.Connect(k, stack.Helm)
	p.Write("main.tf", harness.HelmRelease)
	p.Init()
	p.Terraform("apply", "-auto-approve").WantCode(0)
	p.Terraform("plan", "-var=value=new", "-out=saved").WantCode(0)
	k.Expire()
	state := p.Read("terraform.tfstate")
	p.Terraform("apply", "saved").WantCode(1).WantOutput("credentials")
	p.Write("terraform.tfstate", state)

	p.Setenv("TFMEND_REFRESH_COMMAND",
		fmt.Sprintf(`echo ran>"%s" && echo TF_VAR_unused=1`, onWindows(p.Path("refresh runs"))))
	p.tfmend("apply", "saved").WantCode(0).WantApplies(2).WantMessage("credentials expired")
	fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "new")
	fixture.WantEqual(t, "runs of the refresh command", strings.Fields(p.Read("refresh runs")), []string{"ran"})
	p.Terraform("plan", "-var=value=new", "-detailed-exitcode").WantCode(0)
}

// A lifeline is a request that a process holds open until it dies.
type lifeline struct{ began, ended chan struct{} }

func newLifeline() lifeline { return lifeline{make(chan struct{}), make(chan struct{})} }

func (l lifeline) hold(r *http.Request) {
	close(l.began)
	<-r.Context().Done()
	close(l.ended)
}

// withChild makes Terraform start a process, and returns that one's lifeline.
func (p *windowsProject) withChild() lifeline {
	child := newLifeline()
	p.Setenv("RELAY_CHILD", "1")
	p.mux.HandleFunc("/child", func(_ http.ResponseWriter, r *http.Request) { child.hold(r) })
	return child
}

func happensWithin(limit time.Duration, event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-time.After(limit):
		return false
	}
}

func windowsKilled(command string) func(*testing.T, *windowsProject) {
	return func(t *testing.T, p *windowsProject) {
		terraform, child := newLifeline(), p.withChild()
		p.before = terraform.hold
		cmd := p.tfmendCommand(command)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		fixture.WantEqual(t, "Terraform started", happensWithin(time.Minute, terraform.began), true)
		fixture.WantEqual(t, "its child started", happensWithin(time.Minute, child.began), true)
		fixture.WantEqual(t, "the kill's error", cmd.Process.Kill(), nil)
		_ = cmd.Wait() // it was killed
		fixture.WantEqual(t, "Terraform ended", happensWithin(20*time.Second, terraform.ended), true)
		fixture.WantEqual(t, "its child ended", happensWithin(20*time.Second, child.ended), true)
	}
}

func windowsLeavesBackgroundProcess(t *testing.T, p *windowsProject) {
	child := p.withChild()
	p.before = func(*http.Request) { happensWithin(time.Minute, child.began) }
	fixture.WantEqual(t, "tfmend's error", p.tfmendCommand("fmt").Run(), nil)
	fixture.WantEqual(t, "the child started", happensWithin(time.Second, child.began), true)
	fixture.WantEqual(t, "the child ended with tfmend", happensWithin(2*time.Second, child.ended), false)
}
