//go:build unix

package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A backendKind gives a project its backend. It returns a function that ends the backend's
// credentials, and one that returns a shell command which renews them.
type backendKind func(*harness.Project) (expire func(), renew func() string)

func onS3(p *harness.Project) (func(), func() string) {
	aws := p.AWS()
	p.S3State(aws)
	return aws.Expire, aws.RefreshCommand
}

func onKubernetes(p *harness.Project) (func(), func() string) {
	k := p.RemoteState()
	renew := k.RenewManually()
	return k.Expire, func() string { return renew }
}

func onHTTP(p *harness.Project) (func(), func() string)   { return byPassword(p.HTTPState()) }
func onGitLab(p *harness.Project) (func(), func() string) { return byPassword(p.GitLabState()) }

func byPassword(s *harness.HTTPState) (func(), func() string) {
	return s.Expire, func() string { return "echo TF_HTTP_PASSWORD=" + s.Password() }
}

// onBackend is a project whose backend's credentials expire on demand. It has a refresh command.
type onBackend struct {
	scenario
	// expire ends the credentials. The project keeps the dead ones until signIn.
	expire func()
	renew  string
}

func newOnBackend(t *testing.T, terraform stack.Program, kind backendKind, config string) onBackend {
	p := harness.New(t, terraform)
	end, renew := kind(p)
	script := filepath.Join(p.Home, "renew")
	p.Write(script, renew())
	o := onBackend{scenario{p, variant{terraform: terraform}, t}, func() { end(); p.Write(script, renew()) },
		". '" + script + "'"}
	o.Setenv("TFMEND_REFRESH_COMMAND", o.renew)
	o.Write("main.tf", config)
	o.Init()
	return o
}

// signIn gives the project's later commands the credentials that work now.
func (o onBackend) signIn() {
	o.t.Helper()
	for line := range strings.Lines(o.Run(o.Command("/bin/sh", "-ec", o.renew)).WantCode(0).Stdout) {
		name, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		o.Setenv(name, value)
	}
}

// applyUntilPaused starts an apply through tfmend, and returns once its first paused step runs.
func (o onBackend) applyUntilPaused(args ...string) *harness.Process {
	o.t.Helper()
	apply := o.Start(o.TfmendCommand(append([]string{"apply", "-auto-approve"}, args...)...))
	apply.Await("paused")
	return apply
}

func (o onBackend) awaitFile(name string) {
	o.t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !o.Exists(name); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			o.t.Fatalf("%s did not appear", name)
		}
	}
}

// strand runs an apply of pausedStep("once") that loses its backend and cannot renew. Then it signs in.
func (o onBackend) strand() harness.Result {
	o.t.Helper()
	o.Unsetenv("TFMEND_REFRESH_COMMAND")
	apply := o.applyUntilPaused()
	o.expire()
	o.Write("once.go", "")
	failed := apply.Wait().WantCode(1).WantMessage("errored.tfstate", "terraform mend rescue")
	wantNoLockBroken(o.t, failed)
	o.signIn()
	return failed
}

// colleague is another checkout of the project, by the same user on the same machine, with live credentials.
// Its apply of theirs adds one resource to the state, and leaves the rest alone.
func (o onBackend) colleague() onBackend {
	o.t.Helper()
	other := o
	other.Project = harness.New(o.t, o.terraform)
	if err := os.CopyFS(other.Dir, os.DirFS(o.Dir)); err != nil {
		o.t.Fatal(err)
	}
	for _, variable := range o.Environ() {
		if name, value, _ := strings.Cut(variable, "="); other.Getenv(name) == "" {
			other.Setenv(name, value)
		}
	}
	other.Remove("errored.tfstate")
	other.Write("theirs.tf", `resource "terraform_data" "theirs" {}`)
	other.signIn()
	return other
}

var theirs = []string{"apply", "-target=terraform_data.theirs"}

func (o onBackend) applyTheirs(args ...string) {
	o.t.Helper()
	o.Terraform(append(append(theirs[:2:2], "-auto-approve"), args...)...).WantCode(0)
}

// wantRescued checks that the backend has these addresses and no lock, and that the file is gone.
func (o onBackend) wantRescued(addresses ...string) {
	o.t.Helper()
	o.signIn()
	wantEqual(o.t, "errored.tfstate is left", o.Exists("errored.tfstate"), false)
	wantEqual(o.t, "the state", o.State().Addresses(), addresses)
	o.Terraform("untaint", "-allow-missing", "terraform_data.none").WantCode(0) // it needs the lock
}

// wantNoLockBroken checks that tfmend neither ran nor printed a command that breaks a lock or goes past one.
func wantNoLockBroken(t *testing.T, r harness.Result) {
	t.Helper()
	said := r.Messages()
	for _, call := range r.Calls {
		said += "\n" + strings.Join(call, " ")
	}
	if strings.Contains(said, "force-unlock") || strings.Contains(said, "-lock=false") {
		t.Errorf("tfmend ran or printed a command that breaks a lock\n%s", r)
	}
}

// after makes a resource of pausedStep or countedStep wait for another.
func after(earlier, step string) string {
	return strings.Replace(step, "  provisioner", "  depends_on = ["+earlier+"]\n  provisioner", 1)
}
