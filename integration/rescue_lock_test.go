//go:build unix

package integration

import (
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// An outage takes the backend away at one request, until it is ended.
type outage struct {
	// at picks that request. If lands is set, the backend carries it out first, and then meanwhile is called.
	at        func(*http.Request) bool
	lands     bool
	meanwhile func()
	// status is the answer during the outage, or 0 for a reset connection.
	status int
}

// start returns a channel that is closed as the outage begins, and the function that ends it.
func (away outage) start(backend *stack.Interceptor) (begun chan struct{}, end func()) {
	var mu sync.Mutex
	var picked, down bool
	begun = make(chan struct{})
	set := func(to bool) { mu.Lock(); down = to; mu.Unlock() }
	backend.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		mu.Lock()
		first, refused := !picked && away.at(r), down
		picked = picked || first
		mu.Unlock()
		if first {
			if away.lands {
				stack.Land(r, serve)
			}
			if away.meanwhile != nil {
				away.meanwhile()
			}
			set(true)
			close(begun)
		}
		switch {
		case !first && !refused:
			serve(w, r)
		case away.status == 0:
			stack.Reset()
		default:
			w.WriteHeader(away.status)
		}
	})
	return begun, func() { set(false) }
}

func method(name string) func(*http.Request) bool {
	return func(r *http.Request) bool { return r.Method == name }
}

// expireAfter ends the backend's credentials once the next request with this method has been served.
func (o onBackend) expireAfter(method string) {
	var once sync.Once
	o.Backend.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if serve(w, r); r.Method == method {
			once.Do(o.expire)
		}
	})
}

// wantStuck shows that plain Terraform has left its lock, and then breaks that lock as a user would.
func (o onBackend) wantStuck() {
	o.t.Helper()
	o.signIn()
	refused := o.Terraform("plan", "-no-color").WantCode(1).WantOutput("Error acquiring the state lock")
	o.Terraform("force-unlock", "-force", regexp.MustCompile(`ID[:=] *(\S+)`).FindStringSubmatch(refused.Stderr)[1]).
		WantCode(0)
}

func TestLockIsReleasedAfterAFailedLoad(t *testing.T) {
	t.Parallel()
	o := newOnBackend(t, stack.Terraform, onHTTP, countedStep("step", "1"))
	o.expireAfter("LOCK")
	o.Terraform("apply", "-auto-approve").WantCode(1).WantOutput("error loading state")
	o.wantStuck()

	o.expireAfter("LOCK")
	o.Tfmend("apply", "-auto-approve").WantCode(0).WantApplies(2).WantMessage("released this run's state lock")
	o.wantRescued("terraform_data.step")
	wantEqual(t, "runs of the step", o.runs("step"), 1)
}

func TestImportsLockIsReleased(t *testing.T) {
	t.Parallel()
	o := newOnBackend(t, stack.Terraform, onHTTP, `resource "terraform_data" "a" { count = 2 }`)
	o.expireAfter(http.MethodPost)
	o.Terraform("import", "terraform_data.a[0]", "id").WantCode(0).WantOutput("Error releasing the state lock")
	o.wantStuck()

	// It loses the backend before its write, and then only before its unlock.
	o.Setenv("TFMEND_RETRIES", "0")
	o.Backend.Intercept(func() stack.Intercept {
		var once sync.Once
		return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			if r.Method == http.MethodPost {
				once.Do(o.expire)
			}
			serve(w, r)
		}
	}())
	o.Tfmend("import", "terraform_data.a[1]", "id").WantCode(1).WantMessage("released this run's state lock")
	o.wantRescued("terraform_data.a[0]")

	o.expireAfter(http.MethodPost)
	o.Tfmend("import", "terraform_data.a[1]", "id").WantCode(0).WantMessage("released this run's state lock")
	o.wantRescued("terraform_data.a[0]", "terraform_data.a[1]")
}

func TestRescueWaitsForTheBackend(t *testing.T) {
	t.Parallel()
	o := newOnBackend(t, stack.Terraform, onHTTP, countedStep("step", "var.n")+`variable "n" {}`)
	o.Unsetenv("TFMEND_REFRESH_COMMAND")
	o.Setenv("TF_HTTP_RETRY_MAX", "0")
	atTheSave := outage{at: method(http.MethodPost), status: http.StatusServiceUnavailable}
	_, end := atTheSave.start(o.Backend)
	o.Terraform("apply", "-auto-approve", "-var=n=0").WantCode(1).WantOutput("errored.tfstate")
	end()
	o.Setenv("TF_VAR_n", "1")
	o.wantStuck()
	o.Remove("errored.tfstate")

	_, end = atTheSave.start(o.Backend)
	apply := o.Start(o.TfmendCommand("apply", "-auto-approve"))
	apply.Await("waiting up to a minute for the backend")
	end()
	apply.Wait().WantCode(1).WantApplies(1).WantMessage("pushed errored.tfstate", "released")
	o.wantRescued("terraform_data.step")

	// An interrupt ends the wait, and a later command finishes.
	o.Setenv("TF_VAR_n", "2")
	_, end = outage{at: method(http.MethodPost)}.start(o.Backend)
	apply = o.Start(o.TfmendCommand("apply", "-auto-approve"))
	apply.Await("waiting up to a minute for the backend")
	apply.Signal(syscall.SIGINT)
	apply.Wait().WantCode(1).WantMessage("terraform mend rescue")
	end()
	o.Tfmend("mend", "rescue", "-auto-approve").WantCode(0).WantMessage("pushed errored.tfstate", "released")
	o.wantRescued("terraform_data.step")
	wantEqual(t, "the next plan", o.Pending(), nil)
}

// queueBehind starts an apply through tfmend and, while that loads the state with its nth request, another that waits
// for the lock. So the two locks have the same user, machine and operation, and either's time fits the first run.
// It returns once the first asks for approval.
func (o onBackend) queueBehind(n int) (apply, waiting *harness.Process) {
	other := o.colleague()
	var seen atomic.Int64
	loading, queued := make(chan struct{}), make(chan struct{})
	o.Backend.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if seen.Add(1) == int64(n) {
			close(loading)
			<-queued
		}
		serve(w, r)
	})
	apply = o.Start(o.TfmendCommand("apply"))
	<-loading
	time.Sleep(100 * time.Millisecond) // Linux rounds the start of a process down to a hundredth of a second
	waiting = other.Start(other.TerraformCommand(append(theirs[:2:2], "-lock-timeout=10m")...))
	waiting.Await("Acquiring state lock")
	close(queued)
	apply.Await(approvalPrompt)
	return apply, waiting
}

// The waiting run takes over when an unlock lands that gets no answer.
func TestLockOfARunThatTookOverIsKept(t *testing.T) {
	t.Parallel()
	o := newOnBackend(t, stack.Terraform, onHTTP, countedStep("step", "1"))
	o.Setenv("TF_HTTP_RETRY_MAX", "0")
	apply, waiting := o.queueBehind(3) // tfmend's pull and the lock come first
	tookOver := make(chan struct{})
	begun, end := outage{at: method("UNLOCK"), lands: true, meanwhile: func() { <-tookOver }}.start(o.Backend)
	apply.Type("yes\n")
	waiting.Await(approvalPrompt)
	close(tookOver)
	<-begun
	end()

	apply.Wait().WantCode(1).WantMessage("is another Terraform of this user")
	waiting.Kill(true)
	waiting.Wait()
	o.Tfmend("mend", "rescue", "-auto-approve").WantCode(1).WantMessage("may have taken over, and ended since")
	o.wantStuck()
}

// GitLab takes a write only with the lock's id, so no other run can get in before the unlock.
func TestRescueWritesUnderGitLabsLock(t *testing.T) {
	t.Parallel()
	o := newOnBackend(t, stack.NewestTerraform, onGitLab, pausedStep("once"))
	apply := o.applyUntilPaused()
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
	o.expire()
	o.Write("once.go", "")
	apply.Wait().WantCode(0).WantMessage("pushed errored.tfstate", "released")
	o.Backend.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) { serve(w, r) })
	wantEqual(t, "the first changes with new credentials", strings.Join(asked[:2], " "), "write unlock")
	o.wantRescued("terraform_data.once")
	wantEqual(t, "runs of the step", o.runs("once"), 1)
}

// explainsALock has a run meet the lock of another that waits for approval. said is what both the run and
// `mend explain` must say of it.
func explainsALock(t *testing.T, terraform stack.Program, kind backendKind, said ...string) {
	o := newOnBackend(t, terraform, kind, countedStep("step", "1"))
	other := o.Start(o.TerraformCommand("apply"))
	other.Await(approvalPrompt)
	said = append(said, "leaves the lock alone", "state-locked")

	plain := o.Terraform("plan").WantCode(1)
	explain(o.Project, plain.Stderr).WantOutput(said...)
	refused := o.Tfmend("plan").WantCode(1).WantMessage(said...)
	wantNoLockBroken(t, refused)
	wantEqual(t, "plans", refused.Calls.Count("plan"), 1)
	o.Tfmend("mend", "rescue", "-auto-approve").WantCode(0).WantMessage("nothing to rescue")

	o.Terraform("plan").WantCode(1).WantOutput("Error acquiring the state lock")
	other.Type("yes\n")
	other.Wait().WantCode(0)
}

func TestThisUsersOtherLockIsExplained(t *testing.T) {
	t.Parallel()
	explainsALock(t, stack.NewestTerraform, onHTTP, "was taken by", "moments ago", "for an apply or a destroy")
}
