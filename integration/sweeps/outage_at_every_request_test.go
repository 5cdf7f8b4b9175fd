//go:build unix && faults

package sweeps

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// outageLength outlasts the retries of Terraform's http backend, for a save and the unlock after it.
const outageLength = 8 * time.Second

// These backends speak HTTP, which pg does not.
var interceptedBackends = []string{"http", "gitlab", "s3", "kubernetes", "azurerm", "consul"}

// beforeASecondStep is a project with a stored state, whose next apply runs the step "second". Nothing expires.
func beforeASecondStep(t *testing.T, backend string) fixture.OnBackend {
	o := fixture.NewOnBackend(t, stack.Terraform, everyBackend[backend], fixture.CountedStep("first", "1"))
	o.Deploy()
	o.Write("second.tf", fixture.CountedStep("second", "1"))
	o.Unsetenv("TFMEND_REFRESH_COMMAND")
	return o
}

// countRequests says how many requests reach the backend during f.
func countRequests(o fixture.OnBackend, f func()) int {
	var n atomic.Int64
	o.Backend.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		n.Add(1)
		serve(w, r)
	})
	f()
	return int(n.Load())
}

func nthRequest(n int) func(*http.Request) bool {
	return func(*http.Request) bool { n--; return n == 0 }
}

// briefly starts an outage that ends by itself. The returned function waits for that end, if it has begun.
func briefly(away fixture.Outage, backend *stack.Interceptor) (wait func() (happened bool)) {
	begun, end := away.Start(backend)
	over, happened := make(chan struct{}), make(chan bool)
	go func() {
		select {
		case <-begun:
			time.Sleep(outageLength)
			end()
			happened <- true
		case <-over:
			backend.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) { serve(w, r) })
			happened <- false
		}
	}()
	return func() bool { close(over); return <-happened }
}

// eachOutage runs a test for each way to lose each of so many requests.
func eachOutage(t *testing.T, requests int, test func(t *testing.T, n int, away fixture.Outage)) {
	for n := 1; n <= requests; n++ {
		for way, away := range map[string]fixture.Outage{
			"refused": {Status: http.StatusServiceUnavailable}, "landed-and-reset": {Lands: true},
		} {
			t.Run(fmt.Sprint(n, "-", way), func(t *testing.T) {
				t.Parallel()
				away.At = nthRequest(n)
				test(t, n, away)
			})
		}
	}
}

// rescueSummary says how a run ended.
func rescueSummary(r harness.Result) string {
	did := []string{fmt.Sprint("exit ", r.Code)}
	for _, step := range []string{"pushed errored.tfstate", "removed errored.tfstate", "released", "running apply again"} {
		if strings.Contains(r.Messages(), step) {
			did = append(did, step)
		}
	}
	return strings.Join(did, ", ")
}

func TestOutageAtEveryRequest(t *testing.T) {
	for _, backend := range interceptedBackends {
		t.Run(backend, func(t *testing.T) {
			healthy, outcomes := beforeASecondStep(t, backend), fixture.NewTally(t)
			requests := countRequests(healthy, func() { healthy.Tfmend("apply", "-auto-approve").WantCode(0) })
			eachOutage(t, requests, func(t *testing.T, _ int, away fixture.Outage) {
				o := beforeASecondStep(t, backend)
				wait := briefly(away, o.Backend)
				run := o.Tfmend("apply", "-auto-approve")
				t.Log(run.Stderr)
				switch {
				case !wait():
					outcomes.Add("the request was not made")
				// GitLab keeps only the time of a lock, which proves nothing for a run that never got to work.
				case backend == "gitlab" && !o.Exists("second.runs") && strings.Contains(run.Messages(), "not provably"):
					outcomes.Add("exit 1 before any change, with the lock explained and kept")
					releaseNamedLock(o.Scenario, run)
				// The lease and its description are written, and removed, by separate requests.
				case backend == "azurerm" && strings.Contains(run.Messages(), "does not say by whom"):
					outcomes.Add("exit 1, with a lease that names nobody explained and kept")
					o.Terraform("plan").WantCode(1).WantOutput(`"terraformlockid" was empty`)
					fixture.WantEqual(t, "the step is stored if it ran", len(o.State().Addresses()) == 2, o.Exists("second.runs"))
					return
				// Terraform crashes if it cannot describe a lock that it has taken. That lock ends with its session.
				case backend == "consul" && run.Code == 2:
					outcomes.Add("Terraform crashed before any change")
					run.WantOutput("panic:")
					fixture.WantEqual(t, "the step ran", o.Exists("second.runs"), false)
					return
				default:
					outcomes.Add(rescueSummary(run))
				}
				if !o.Exists("second.runs") {
					run.WantCode(1)
					o.WantRescued("terraform_data.first")
					return
				}
				o.WantRescued("terraform_data.first", "terraform_data.second")
				fixture.WantEqual(t, "runs of the step", o.Runs("second"), 1)
			})
		})
	}
}

// The waiting run is held still, and takes over only if the request that is cut has freed the lock.
func TestOutageRacesAWaitingRun(t *testing.T) {
	for _, backend := range []string{"http", "gitlab", "s3", "kubernetes", "azurerm"} {
		t.Run(backend, func(t *testing.T) {
			healthy, outcomes := beforeASecondStep(t, backend), fixture.NewTally(t)
			var apply *harness.Process
			load := countRequests(healthy, func() {
				apply = healthy.Start(healthy.TfmendCommand("apply"))
				apply.Await(fixture.ApprovalPrompt)
			})
			requests := countRequests(healthy, func() { apply.Type("yes\n"); apply.Wait().WantCode(0) })
			eachOutage(t, requests, func(t *testing.T, n int, away fixture.Outage) {
				o := beforeASecondStep(t, backend)
				apply, waiting := o.QueueBehind(load)
				waiting.Signal(syscall.SIGSTOP)

				takesOver, reached, proceed := n == requests && away.Lands, make(chan struct{}), make(chan struct{})
				if takesOver {
					away.Meanwhile = func() { close(reached); <-proceed }
				}
				wait := briefly(away, o.Backend)
				apply.Type("yes\n")
				if takesOver {
					<-reached
					waiting.Signal(syscall.SIGCONT)
					waiting.Await(fixture.ApprovalPrompt)
					close(proceed)
				}
				run := apply.Wait()
				wait()
				t.Log(run.Messages())

				if takesOver {
					fixture.WantEqual(t, "tfmend released a lock", strings.Contains(run.Messages(), "released"), false)
					o.Terraform("plan").WantCode(1).WantOutput("Error acquiring the state lock")
					waiting.Type("yes\n")
					waiting.Wait().WantCode(0)
					o.WantRescued("terraform_data.first", "terraform_data.second", "terraform_data.theirs")
					outcomes.Add("the other run took over, and kept its lock")
					return
				}
				if backend == "azurerm" && strings.Contains(run.Messages(), "does not say by whom") {
					o.Terraform("plan").WantCode(1).WantOutput(`"terraformlockid" was empty`)
					outcomes.Add("exit 1, with a lease that names nobody explained and kept")
					return
				}
				// While the other run is alive the lock may be its own, so the rescue may have to follow its end.
				waiting.Kill(true)
				waiting.Wait()
				later := o.Tfmend("mend", "rescue", "-auto-approve").WantCode(0)
				o.WantRescued("terraform_data.first", "terraform_data.second")
				outcomes.Add(rescueSummary(run) + "; mend rescue: " + rescueSummary(later))
			})
		})
	}
}

// Terraform's http backend has no time limit of its own. This takes a minute and a half.
func TestOutageThatNeverAnswersIsWaitedForOnlySoLong(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnBackend(t, stack.Terraform, fixture.OnHTTP, fixture.CountedStep("step", "1"))
	o.Unsetenv("TFMEND_REFRESH_COMMAND")
	o.Setenv("TF_HTTP_RETRY_MAX", "0")
	var down, silent, back atomic.Bool
	o.Backend.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		switch {
		case back.Load() || !down.Load() && r.Method != http.MethodPost:
			serve(w, r)
		case silent.Load():
			_, _ = io.Copy(io.Discard, r.Body) // only then is the client's end noticed
			<-r.Context().Done()
		default:
			down.Store(true)
			silent.Store(r.Method == "UNLOCK")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	o.Tfmend("apply", "-auto-approve").WantCode(1).WantMessage("to say who holds", "no answer for a minute", "terraform mend rescue")
	back.Store(true)
	o.Tfmend("mend", "rescue", "-auto-approve").WantCode(0)
	o.WantRescued("terraform_data.step")
}
