//go:build unix

package rescue

import (
	"net/http"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/stack"
)

func method(name string) func(*http.Request) bool {
	return func(r *http.Request) bool { return r.Method == name }
}

// expireAfter ends the backend's credentials once the next request with this method has been served.
func expireAfter(o fixture.OnBackend, method string) {
	var once sync.Once
	o.Backend.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if serve(w, r); r.Method == method {
			once.Do(o.Expire)
		}
	})
}

// wantStuck shows that plain Terraform has left its lock, and then breaks that lock as a user would.
func wantStuck(o fixture.OnBackend) {
	o.T.Helper()
	o.SignIn()
	refused := o.Terraform("plan", "-no-color").WantCode(1).WantOutput("Error acquiring the state lock")
	o.Terraform("force-unlock", "-force", regexp.MustCompile(`ID[:=] *(\S+)`).FindStringSubmatch(refused.Stderr)[1]).
		WantCode(0)
}

func TestLockIsReleasedAfterAFailedLoad(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnBackend(t, stack.Terraform, fixture.OnHTTP, fixture.CountedStep("step", "1"))
	expireAfter(o, "LOCK")
	o.Terraform("apply", "-auto-approve").WantCode(1).WantOutput("error loading state")
	wantStuck(o)

	expireAfter(o, "LOCK")
	o.Tfmend("apply", "-auto-approve").WantCode(0).WantApplies(2).WantMessage("released this run's state lock")
	o.WantRescued("terraform_data.step")
	fixture.WantEqual(t, "runs of the step", o.Runs("step"), 1)
}

func TestImportsLockIsReleased(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnBackend(t, stack.Terraform, fixture.OnHTTP, `resource "terraform_data" "a" { count = 2 }`)
	expireAfter(o, http.MethodPost)
	o.Terraform("import", "terraform_data.a[0]", "id").WantCode(0).WantOutput("Error releasing the state lock")
	wantStuck(o)

	// It loses the backend before its write, and then only before its unlock.
	o.Setenv("TFMEND_RETRIES", "0")
	o.Backend.Intercept(func() stack.Intercept {
		var once sync.Once
		return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			if r.Method == http.MethodPost {
				once.Do(o.Expire)
			}
			serve(w, r)
		}
	}())
	o.Tfmend("import", "terraform_data.a[1]", "id").WantCode(1).WantMessage("released this run's state lock")
	o.WantRescued("terraform_data.a[0]")

	expireAfter(o, http.MethodPost)
	o.Tfmend("import", "terraform_data.a[1]", "id").WantCode(0).WantMessage("released this run's state lock")
	o.WantRescued("terraform_data.a[0]", "terraform_data.a[1]")
}

func TestRescueWaitsForTheBackend(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnBackend(t, stack.Terraform, fixture.OnHTTP, fixture.CountedStep("step", "var.n")+`variable "n" {}`)
	o.Unsetenv("TFMEND_REFRESH_COMMAND")
	o.Setenv("TF_HTTP_RETRY_MAX", "0")
	atTheSave := fixture.Outage{At: method(http.MethodPost), Status: http.StatusServiceUnavailable}
	_, end := atTheSave.Start(o.Backend)
	o.Terraform("apply", "-auto-approve", "-var=n=0").WantCode(1).WantOutput("errored.tfstate")
	end()
	o.Setenv("TF_VAR_n", "1")
	wantStuck(o)
	o.Remove("errored.tfstate")

	_, end = atTheSave.Start(o.Backend)
	apply := o.Start(o.TfmendCommand("apply", "-auto-approve"))
	apply.Await("waiting up to a minute for the backend")
	end()
	apply.Wait().WantCode(1).WantApplies(1).WantMessage("pushed errored.tfstate", "released")
	o.WantRescued("terraform_data.step")

	// An interrupt ends the wait, and a later command finishes.
	o.Setenv("TF_VAR_n", "2")
	_, end = fixture.Outage{At: method(http.MethodPost)}.Start(o.Backend)
	apply = o.Start(o.TfmendCommand("apply", "-auto-approve"))
	apply.Await("waiting up to a minute for the backend")
	apply.Signal(syscall.SIGINT)
	apply.Wait().WantCode(1).WantMessage("terraform mend rescue")
	end()
	o.Tfmend("mend", "rescue", "-auto-approve").WantCode(0).WantMessage("pushed errored.tfstate", "released")
	o.WantRescued("terraform_data.step")
	fixture.WantEqual(t, "the next plan", o.Pending(), nil)
}

// The waiting run takes over when an unlock lands that gets no answer.
func TestLockOfARunThatTookOverIsKept(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnBackend(t, stack.Terraform, fixture.OnHTTP, fixture.CountedStep("step", "1"))
	o.Setenv("TF_HTTP_RETRY_MAX", "0")
	apply, waiting := o.QueueBehind(3) // tfmend's pull and the lock come first
	tookOver := make(chan struct{})
	begun, end := fixture.Outage{At: method("UNLOCK"), Lands: true, Meanwhile: func() { <-tookOver }}.Start(o.Backend)
	apply.Type("yes\n")
	waiting.Await(fixture.ApprovalPrompt)
	close(tookOver)
	<-begun
	end()

	apply.Wait().WantCode(1).WantMessage("is another Terraform of this user")
	waiting.Kill(true)
	waiting.Wait()
	o.Tfmend("mend", "rescue", "-auto-approve").WantCode(1).WantMessage("may have taken over, and ended since")
	wantStuck(o)
}

// GitLab takes a write only with the lock's id, so no other run can get in before the unlock.
func TestRescueWritesUnderGitLabsLock(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnBackend(t, stack.NewestTerraform, fixture.OnGitLab, fixture.PausedStep("once"))
	apply := o.ApplyUntilPaused()
	var mu sync.Mutex
	var asked []string
	o.Backend.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		mu.Lock()
		defer mu.Unlock()
		if _, password, _ := r.BasicAuth(); password != o.Getenv("TF_HTTP_PASSWORD") && r.URL.Query().Has("ID") {
			asked = append(asked, "write")
		} else if password != o.Getenv("TF_HTTP_PASSWORD") && r.Method == http.MethodDelete {
			asked = append(asked, "unlock")
		}
		serve(w, r)
	})
	o.Expire()
	o.Write("once.go", "")
	apply.Wait().WantCode(0).WantMessage("pushed errored.tfstate", "released")
	o.Backend.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) { serve(w, r) })
	fixture.WantEqual(t, "the first changes with new credentials", strings.Join(asked[:2], " "), "write unlock")
	o.WantRescued("terraform_data.once")
	fixture.WantEqual(t, "runs of the step", o.Runs("once"), 1)
}

func TestThisUsersOtherLockIsExplained(t *testing.T) {
	t.Parallel()
	fixture.ExplainsALock(t, stack.NewestTerraform, fixture.OnHTTP, "was taken by", "moments ago", "for an apply or a destroy")
}
