//go:build unix && faults

package sweeps

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A killRound is one command to be killed, and the checks that follow.
type killRound struct {
	// start returns once the command has reached the work under test.
	start func() harness.Unattended
	// until is printed when that work is over; if empty, it lasts to the end.
	until string
	// recover checks what is left, runs again, and says how that went.
	recover func(killed harness.Unattended) string
}

// sweepKills kills the wrapper at so many points, and its group at as many. The
// points are spread over the time that the work takes unkilled, with seeded jitter.
func sweepKills(t *testing.T, points int, setUp func(*testing.T) (next func() killRound)) {
	t.Parallel()
	for name, group := range map[string]bool{"wrapper": false, "group": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			next, outcomes, jitter := setUp(t), fixture.NewTally(t), rand.New(rand.NewPCG(1, 2))
			var span time.Duration
			for hit, tries := 0, 0; hit < points; tries++ {
				if tries > 4*points {
					t.Fatalf("only %d of %d kills came before the end", hit, tries)
				}
				round := next()
				p, began := round.start(), time.Now()
				if span == 0 {
					p.Await(round.until)
					if round.until == "" {
						p.Wait()
					}
					span = time.Since(began)
					p.Wait()
					round.recover(p)
					continue
				}
				time.Sleep(time.Duration(float64(span) * (float64(hit) + jitter.Float64()) / float64(points)))
				p.Kill(group)
				late := p.Process.Wait().Code != -1
				if outcome := round.recover(p); late {
					span -= span / 10
				} else {
					hit++
					outcomes.Add(outcome)
				}
				if t.Failed() {
					t.Fatalf("after this run was killed:\n%s", p.Wait())
				}
			}
		})
	}
}

func newScenario(t *testing.T) fixture.Scenario {
	return fixture.Scenario{Project: harness.New(t, stack.Terraform), Variant: fixture.Variant{Program: stack.Terraform}, T: t}
}

var backupHint = regexp.MustCompile(`its last backup is (\S+), which you can copy`)

// runUntilDone runs tfmend, doing as its messages say until it succeeds.
func runUntilDone(s fixture.Scenario, args ...string) (outcome string) {
	s.T.Helper()
	var steps []string
	for range 4 {
		result := s.Tfmend(args...)
		said := result.Messages()
		switch hint := backupHint.FindStringSubmatch(said); {
		case hint != nil:
			steps = append(steps, "copying the named backup")
			s.Write("terraform.tfstate", s.Read(hint[1]))
		case result.Code == 0 && len(steps) == 0:
			return "the next run finished"
		case result.Code == 0:
			return "finished after " + strings.Join(steps, " and ")
		case strings.Contains(said, "leaves the lock alone"):
			steps = append(steps, "releasing the named lock")
			releaseNamedLock(s, result)
		case strings.Contains(said, "helm rollback"):
			steps = append(steps, "the printed helm rollback")
			s.RunAsPrinted(fixture.QuotedCommand(result, "helm rollback")).WantCode(0)
		case strings.Contains(said, "run it again"):
			steps = append(steps, "running again, as told")
		default:
			s.T.Fatalf("it neither finished nor said what to do\n%s", result)
		}
	}
	s.T.Fatalf("still not done after %q", steps)
	return ""
}

// stuckProject has a null identity in a state that is padded to a size.
func stuckProject(t *testing.T, remote bool, padding int) (s fixture.Scenario, stuck harness.State) {
	s = newScenario(t)
	s.Connect(s.Cluster(), stack.Kubernetes)
	s.Write("padding.txt", strings.Repeat("x", padding))
	// On a busy machine, one second may pass before the pod is even sent.
	s.Write("main.tf", strings.Replace(harness.StuckPod, `"1s"`, `"10s"`, 1)+`
variable "rounds" { default = 0 }
resource "terraform_data" "counter" { count = var.rounds }
resource "terraform_data" "padding" { triggers_replace = sensitive(file("padding.txt")) }
`)
	if remote {
		s.RemoteState()
		s.Init()
	}
	s.Terraform("apply", "-auto-approve").WantCode(1)
	return s, s.State()
}

// setState overwrites the state, behind tfmend's back.
func setState(s fixture.Scenario, text string) {
	s.T.Helper()
	if s.Exists("backend.tf") {
		s.Write("pushed.tfstate", text)
		s.Terraform("state", "push", "-force", "pushed.tfstate").WantCode(0)
	} else {
		s.Write("terraform.tfstate", text)
	}
}

func killDuringRepair(t *testing.T, remote bool, padding int) func() killRound {
	s, stuck := stuckProject(t, remote, padding)
	old := fixture.CanonicalState(t, stuck)
	mended := fixture.NullPodIdentity.ReplaceAllString(old, "")
	if mended == old {
		t.Fatal("the set-up left no null identity")
	}
	// The target keeps the plan short, and the repair comes before it all the same.
	plan := []string{"plan", "-target=terraform_data.counter"}
	return func() killRound {
		setState(s, stuck.Raw)
		return killRound{
			start: func() harness.Unattended { return s.StartUnattended(s.TfmendCommand(plan...)) },
			until: "the state as it was",
			recover: func(killed harness.Unattended) string {
				killed.Wait()
				found := "torn"
				if remote || json.Valid([]byte(s.Read("terraform.tfstate"))) {
					if found = map[string]string{old: "old", mended: "new"}[fixture.CanonicalState(t, s.State())]; found == "" {
						t.Fatal("the state is neither the old nor the new one")
					}
				}
				outcome := runUntilDone(s, plan...)
				fixture.WantEqual(t, "the state ends up mended", fixture.CanonicalState(t, s.State()) == mended, true)
				return found + " state; " + outcome
			},
		}
	}
}

func TestKillDuringLocalRepair(t *testing.T) {
	sweepKills(t, 60, func(t *testing.T) func() killRound { return killDuringRepair(t, false, 4<<20) })
}

func TestKillDuringRemoteRepair(t *testing.T) {
	sweepKills(t, 25, func(t *testing.T) func() killRound { return killDuringRepair(t, true, 1) })
}

// killDuringUpgrade kills from the request at which sabotage fails a helm upgrade.
func killDuringUpgrade(t *testing.T, saved bool, sabotage func(*harness.Cluster) (stop func())) func() killRound {
	s := newScenario(t)
	k := s.Cluster()
	s.Connect(k, stack.Helm)
	s.Write("main.tf", strings.Replace(harness.HelmRelease, "  set {", "  max_history = 3\n  set {", 1))
	s.Deploy()
	s.Setenv("KUBECONFIG", k.Kubeconfig())
	return func() killRound {
		value := fmt.Sprint("v", s.State().Serial)
		args, stop := []string{"apply", "-auto-approve", "-var=value=" + value}, func() {}
		return killRound{
			start: func() harness.Unattended {
				first := args
				if saved {
					s.SavePlan(args[2])
					first = []string{"apply", "saved"}
				}
				reached := make(chan struct{})
				k.Before(stack.Nth(1, fixture.HelmUpgrade), func() { close(reached) })
				stop = sabotage(k)
				p := s.StartUnattended(s.TfmendCommand(first...))
				<-reached
				return p
			},
			recover: func(killed harness.Unattended) string {
				// The next run does not wait for a Terraform that is still stopping.
				stop()
				outcome := runUntilDone(s, append(args, "-lock-timeout=2m")...)
				killed.Wait()
				fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), value)
				wantNoScratch(s)
				return outcome
			},
		}
	}
}

// wantNoScratch checks that no plan or variable of a recovery has outlived it.
func wantNoScratch(s fixture.Scenario) {
	s.T.Helper()
	for _, path := range s.Backups() {
		if info, err := os.Stat(path); err == nil && info.Size() > 0 && strings.Contains(path, "scratch") {
			s.T.Errorf("%s was left behind", path)
		}
	}
}

func TestKillDuringRollBack(t *testing.T) {
	sweepKills(t, 40, func(t *testing.T) func() killRound {
		return killDuringUpgrade(t, false, func(k *harness.Cluster) func() { return k.Fail(fixture.HelmUpgrade, http.StatusForbidden) })
	})
}

func TestKillDuringResume(t *testing.T) {
	sweepKills(t, 40, func(t *testing.T) func() killRound {
		return killDuringUpgrade(t, true, func(k *harness.Cluster) func() { return k.ExpireAt(fixture.HelmUpgrade) })
	})
}

// Each round makes a ConfigMap whose token expires before it is read back, so
// that the resume untaints it, looks at it, and then updates its dependant.
func TestKillDuringResumeOfACreate(t *testing.T) {
	sweepKills(t, 25, func(t *testing.T) func() killRound {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
		p.Write("main.tf", fixture.ValueVariable+fixture.RenamedConfigMap("made", `"same"`, "")+
			fixture.ConfigMap("user", "kubernetes_config_map.made.metadata[0].uid", ""))
		p.Deploy()
		return func() killRound {
			value := fmt.Sprint("v", p.State().Serial)
			args, made := []string{"apply", "-auto-approve", "-var=value=" + value}, "made-"+value
			return killRound{
				start: func() harness.Unattended {
					expired := make(chan struct{})
					p.K.After(stack.Nth(1, stack.On(http.MethodPost, "configmaps/"+made)), func() {
						p.K.Expire()
						close(expired)
					})
					apply := p.StartUnattended(p.TfmendCommand(args...))
					<-expired
					apply.Await("Unauthorized") // by now Terraform has stored the object
					return apply
				},
				recover: func(killed harness.Unattended) string {
					outcome := runUntilDone(p.Scenario, append(args, "-lock-timeout=2m")...)
					killed.Wait()
					fixture.WantEqual(t, "ConfigMaps", p.K.Names("configmaps"), []string{made, "user"})
					fixture.WantEqual(t, "the uid that the dependant holds", p.K.Value("user"), p.K.Get("configmaps", made).Metadata.UID)
					wantNoScratch(p.Scenario)
					return outcome
				},
			}
		}
	})
}

func TestKillDuringInstall(t *testing.T) {
	sweepKills(t, 35, func(t *testing.T) func() killRound {
		m := fixture.NewBareMachine(t)
		m.Site.Add("1.5.7", []byte(m.Read(harness.Path(t, stack.OldestTerraform))))
		m.Write(".terraform-version", "1.5.7")
		return func() killRound {
			m.Remove(m.Getenv("TFMEND_HOME"))
			return killRound{
				start: func() harness.Unattended { return m.StartUnattended(m.TfmendCommand("version")) },
				recover: func(harness.Unattended) string {
					m.Tfmend("version").WantCode(0).WantOutput("Terraform v1.5.7")
					fixture.WantEqual(t, "files", m.Leftovers(), []string{"versions/1.5.7/terraform"})
					return "the next run finished"
				},
			}
		}
	})
}
