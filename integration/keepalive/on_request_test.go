//go:build unix

package keepalive

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// keptAlive is a project on AWS whose refresh command prints the JSON of a credential_process.
type keptAlive struct {
	fixture.OnAWS
	t *testing.T
}

func newKeptAlive(t *testing.T, config string) keptAlive {
	o := keptAlive{fixture.NewOnAWS(t, config), t}
	o.keepAlive()
	return o
}

func (o keptAlive) keepAlive() {
	o.Setenv("TFMEND_REFRESH_COMMAND", "echo >>../refreshes; cat ../keys.json")
	o.Setenv("TFMEND_REFRESH_EVERY", "100ms")
	o.Write("../refreshes", "")
	o.offer(o.Account.Session())
}

// offer makes the refresh command print a session's keys, as `aws configure export-credentials` does.
func (o keptAlive) offer(s stack.AWSSession) { o.offerUntil(s, time.Now().Add(time.Hour)) }

func (o keptAlive) offerUntil(s stack.AWSSession, end time.Time) {
	o.Write("../next.json", fmt.Sprintf(`{
  "Version": 1,
  "AccessKeyId": %q,
  "SecretAccessKey": %q,
  "SessionToken": %q,
  "Expiration": %q
}
`, s.AccessKeyID, s.SecretAccessKey, s.Token, end.UTC().Format("2006-01-02T15:04:05+00:00")))
	fixture.WantEqual(o.t, "offering keys", os.Rename(o.Path("../next.json"), o.Path("../keys.json")), nil)
}

// awaitRefresh returns once a refresh has begun and tfmend has dealt with what it printed.
func (o keptAlive) awaitRefresh() {
	want := len(o.Read("../refreshes")) + 2
	for deadline := time.Now().Add(time.Minute); len(o.Read("../refreshes")) < want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			o.t.Error("the refresh command is not being run")
			return
		}
	}
}

// rotate replaces the session after each matching request, and returns the list to which it adds each session.
func (o keptAlive) rotate(match stack.AWSMatch) *[]stack.AWSSession {
	sessions := []stack.AWSSession{o.Account.Session()}
	o.Account.After(match, func() {
		next := o.Account.NewSession(o.Account.Account, "deploy")
		o.offer(next)
		o.awaitRefresh()
		o.Account.End(sessions[len(sessions)-1])
		sessions = append(sessions, next)
	})
	return &sessions
}

// atDefaultRetries lets the provider and the backend retry as they do for users.
func atDefaultRetries(o fixture.OnAWS) {
	for _, name := range []string{"aws.tf", "backend.tf"} {
		if o.Exists(name) {
			o.Write(name, strings.Replace(o.Read(name), "max_retries", "# max_retries", 1))
		}
	}
}

func TestKeepAliveOutlivesFiveSessions(t *testing.T) {
	t.Parallel()
	setUp := func() keptAlive {
		o := newKeptAlive(t, harness.AWSStack)
		o.S3State(o.Account)
		atDefaultRetries(o.OnAWS)
		o.Init()
		// This profile would outrank a server of keys.
		o.WriteProfile("default")
		return o
	}
	unbroken := setUp().Trial(nil, "-auto-approve", "-parallelism=1").Unbroken()

	o := setUp()
	o.Setenv("TFMEND_LOG", "trace")
	var sessions *[]stack.AWSSession
	trial := o.Trial(func() {
		sessions = o.rotate(func(r stack.AWSRequest) bool { return r.Write && !o.Account.ForState(r) })
	}, "-auto-approve", "-parallelism=1")
	run := trial.Mended()
	run.WantCode(0).WantApplies(1).WantSilence()
	fixture.WantEqual(t, "refused requests", o.Account.Requests(stack.ExpiredAWS), nil)
	fixture.WantEqual(t, "who acted", o.Actors(stack.AnyAWS), []string{o.Account.Account + "/deploy"})
	fixture.WantEqual(t, "five sessions ended", len(*sessions) > 5, true)
	for _, s := range *sessions {
		run.WantHidden(s.AccessKeyID, s.SecretAccessKey, s.Token)
	}
	o.Account.Expire() // the test needs a live session to read the state
	o.Account.SignIn()
	run.WantSame(unbroken)
}

func TestKeepAliveServesNoOtherAccount(t *testing.T) {
	t.Parallel()
	o := newKeptAlive(t, fixture.AWSParameter)
	o.offer(o.Account.NewSession(o.Account.Moto.NewAccount(), "deploy"))
	o.Tfmend("apply", "-auto-approve").WantCode(0).WantMessage("another account")
	fixture.WantEqual(t, "who acted", o.Actors(stack.Action("PutParameter")), []string{o.Account.Account + "/deploy"})
}

func TestKeepAliveLeavesAProvidersProfileAlone(t *testing.T) {
	t.Parallel()
	o := newKeptAlive(t, fixture.AWSParameter)
	own := o.WriteProfile("own")
	o.Write("aws.tf", strings.Replace(o.Read("aws.tf"), "max_retries", "profile = \"own\"\nmax_retries", 1))
	o.Tfmend("apply", "-auto-approve").WantCode(0).WantMessage("serves no AWS keys: aws.tf asks for a profile")
	fixture.WantEqual(t, "who acted", o.Actors(stack.Action("PutParameter")), []string{own.Account + "/personal"})
}

func TestRefreshCommandPrintsProcessJSON(t *testing.T) {
	t.Parallel()
	o := newKeptAlive(t, fixture.AWSParameter)
	o.Setenv("TFMEND_REFRESH_EVERY", "off")
	o.Terraform("plan", "-out=saved").WantCode(0)
	o.Account.Expire()
	o.offer(o.Account.Session())
	o.Terraform("plan").WantCode(1).WantOutput("ExpiredToken")
	o.Tfmend("apply", "saved").WantCode(0).WantApplies(2).WantHidden(o.Account.Session().SecretAccessKey)
	fixture.WantEqual(t, "writes", o.Account.Landed(), map[string]int{"ssm PutParameter": 1})
}

// A data source that waits for another resource is read during the apply, long after the run began.
func TestKeepAliveKeepsATokenFileFresh(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	k := p.Cluster()
	p.Connect(k, stack.Kubernetes)
	p.Write("providers.tf", strings.Replace(p.Read("providers.tf"), "filename",
		"depends_on = [terraform_data.slow]\nfilename", 1))
	p.Write("main.tf", fixture.ConfigMap("app", `"a"`, "")+`
resource "terraform_data" "slow" {
  triggers_replace = timestamp()
  provisioner "local-exec" {
    command = "echo busy; until rm go 2>/dev/null; do sleep 0.02; done"
  }
}
`)
	renew := k.RenewManually()
	p.Setenv("TFMEND_REFRESH_COMMAND", fmt.Sprintf("if [ -s want ]; then %s; : >want; touch go; fi", renew))
	p.Setenv("TFMEND_REFRESH_EVERY", "50ms")
	apply := func(program string, then func()) harness.Result {
		p.Write("want", "")
		process := p.Start(p.Command(program, "apply", "-auto-approve"))
		process.Await("(local-exec): busy")
		k.Expire()
		then()
		return process.Wait()
	}
	apply(harness.Path(t, stack.Terraform), func() { p.Write("go", "") }).WantCode(1).WantOutput("Unauthorized")
	p.Run(p.Command("sh", "-c", renew)).WantCode(0)
	apply(harness.Tfmend(t), func() { p.Write("want", "a new token") }).WantCode(0).WantApplies(1).WantSilence()
	fixture.WantEqual(t, "the value in the cluster", k.Value("app"), "a")
}

func TestKeepAliveSettings(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.Write("main.tf", `resource "terraform_data" "a" {}`)
	for _, bad := range []string{"10", "often", "0s", "-5m"} {
		p.Setenv("TFMEND_REFRESH_EVERY", bad)
		fixture.WantEqual(t, "calls", p.Tfmend("plan").WantCode(1).WantMessage("TFMEND_REFRESH_EVERY", bad).Calls, nil)
	}
	p.Setenv("TFMEND_REFRESH_EVERY", "10m")
	p.Tfmend("plan").WantCode(0).WantMessage("does nothing without TFMEND_REFRESH_COMMAND")

	p.Setenv("TFMEND_REFRESH_COMMAND", "echo >ran; exit 3")
	p.Setenv("TFMEND_OBSERVE", "1")
	p.Tfmend("plan").WantCode(0).WantMessage("would run TFMEND_REFRESH_COMMAND")
	fixture.WantEqual(t, "the command ran under TFMEND_OBSERVE", p.Exists("ran"), false)

	p.Unsetenv("TFMEND_OBSERVE")
	p.Require(stack.Kubernetes)
	p.Write("token", "a")
	p.Write("providers.tf", "locals { token = file(\"token\") }\nprovider \"kubernetes\" { token = local.token }")
	p.Tfmend("apply", "-auto-approve").WantCode(0).
		WantMessage("keep-alive: TFMEND_REFRESH_COMMAND failed", "provider.kubernetes reads a credential with file()")
	fixture.WantEqual(t, "the command ran", p.Exists("ran"), true)
}
