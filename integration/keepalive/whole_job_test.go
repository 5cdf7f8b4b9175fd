//go:build unix

package keepalive

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestCommandsAfterARecoveredApplyWork(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, fixture.AWSParameter+`output "name" { value = aws_ssm_parameter.app.name }`).WithS3State()
	o.Account.ExpireAt(stack.Action("PutParameter"))
	o.Tfmend("apply", "-auto-approve").WantCode(0).WantApplies(2)
	o.Terraform("output").WantCode(1).WantOutput("ExpiredToken")

	const again = "credentials expired; running TFMEND_REFRESH_COMMAND, and then"
	fixture.WantEqual(t, "the output", o.Tfmend("output", "-raw", "name").WantCode(0).WantMessage(again).Stdout, "app")
	fixture.WantEqual(t, "the list", o.Tfmend("state", "list").WantCode(0).WantMessage(again).Stdout, "aws_ssm_parameter.app\n")
	o.Tfmend("workspace", "list").WantCode(0).WantMessage(again).WantOutput("* default")
	for _, name := range []string{"taint", "untaint"} {
		run := o.Tfmend(name, "aws_ssm_parameter.app").WantCode(0).WantMessage("TFMEND_REFRESH_COMMAND first")
		fixture.WantEqual(t, "runs of "+name, run.Calls.Count(name), 1)
		tainted := strings.Contains(o.Tfmend("state", "pull").WantCode(0).Stdout, `"tainted"`)
		fixture.WantEqual(t, "tainted after "+name, tainted, name == "taint")
	}
	o.Tfmend("mend", "state").WantCode(0).WantMessage("TFMEND_REFRESH_COMMAND first")
	fixture.WantEqual(t, "untaint in the record", strings.Count(o.Read("../record"), `"command":"untaint"`), 1)

	before := refreshes(o)
	o.Setenv("TFMEND_OBSERVE", "1")
	o.Tfmend("output").WantCode(1).WantMessage("would run TFMEND_REFRESH_COMMAND")
	o.Tfmend("taint", "aws_ssm_parameter.app").WantCode(1).WantMessage("would run TFMEND_REFRESH_COMMAND")
	o.Unsetenv("TFMEND_OBSERVE")

	// With live keys nothing is added, to a success or to a failure.
	o.Account.SignIn()
	for _, args := range [][]string{{"output", "-json"}, {"output", "none"}, {"untaint", "aws_vpc.none"}} {
		plain := o.Terraform(args...)
		ours := o.Tfmend(args...).WantCode(plain.Code)
		fixture.WantEqual(t, "the output", []string{ours.Stdout, ours.Stderr}, []string{plain.Stdout, plain.Stderr})
	}
	fixture.WantEqual(t, "runs of the command", refreshes(o), before)

	o.Account.SwitchAccount()
	run := o.Tfmend("state", "rm", "aws_ssm_parameter.app").WantCode(1).WantMessage("not running state rm", "another account")
	fixture.WantEqual(t, "calls", run.Calls, nil)
}

// Without its call to STS, the backend meets the refusal later, and the state commands print it bare.
func TestBareRefusalOfAStateCommandIsRetried(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	o := fixture.OnAWS{Project: p, Account: p.AWS()}
	o.Setenv("TFMEND_REFRESH_COMMAND", o.Account.RefreshCommand())
	o.Write("main.tf", `resource "terraform_data" "a" {}`)
	o.S3State(o.Account)
	o.Write("backend.tf", strings.Replace(o.Read("backend.tf"), "max_retries",
		"skip_credentials_validation = true\nskip_requesting_account_id = true\nmax_retries", 1))
	o.Init()
	o.Terraform("apply", "-auto-approve").WantCode(0)
	o.Account.Expire()
	o.Terraform("state", "list").WantCode(1)
	for _, args := range [][]string{{"state", "list"}, {"state", "show", "terraform_data.a"}, {"state", "pull"}, {"show"}} {
		o.Tfmend(args...).WantCode(0).WantMessage("again").WantOutput("terraform_data")
	}
	o.Tfmend("workspace", "list").WantCode(0).WantMessage("again")
}

func TestExecIsItsProgram(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	o := fixture.OnAWS{Project: p, Account: p.AWS()}
	o.Unsetenv("TFMEND_REFRESH_EVERY")
	o.Tfmend("mend", "exec", "--", "true").WantCode(1).WantMessage("TFMEND_REFRESH_COMMAND, which is not set")
	o.Setenv("TFMEND_REFRESH_COMMAND", o.Account.RefreshCommand())
	o.Tfmend("mend", "exec", "true").WantCode(1).WantMessage("after --")
	o.Tfmend("mend", "exec", "--", "./none").WantCode(127).WantMessage("cannot run ./none")
	script := func(text string, args ...string) []string {
		return append([]string{"mend", "exec", "--", "sh", "-c", text, "sh"}, args...)
	}

	run := o.Tfmend(script(`echo "$@" "[$AWS_ACCESS_KEY_ID]"; echo err >&2; exit 7`, "-no-color", "--version", "-h")...)
	fixture.WantEqual(t, "the output", []string{run.WantCode(7).Stdout, run.Stderr}, []string{"-no-color --version -h []\n", "err\n"})

	terminal := o.StartOnTerminal(o.TfmendCommand(script(
		`exec 3>&1; [ "$(tty)" = "$(tty <&3)" ] && echo ready; read -r a; echo "got $a"`)...), 80)
	terminal.Await("ready")
	terminal.Type("it\n")
	terminal.Wait().WantCode(0).WantOutput("got it")

	// A signal that comes as the program starts is forwarded in any case, since it may have missed the program.
	const counts = `trap 'echo signal; n=1' INT TERM; sleep 1; echo ready; until [ "$n" ]; do sleep 0.05; done; sleep 0.5; exit 9`
	for _, send := range []func(*harness.Process){
		func(p *harness.Process) { p.Signal(syscall.SIGTERM) }, func(p *harness.Process) { p.SignalGroup(syscall.SIGINT) },
	} {
		process := o.Start(o.TfmendCommand(script(counts)...))
		process.Await("ready")
		send(process)
		fixture.WantEqual(t, "signals", strings.Count(process.Wait().WantCode(9).Stdout, "signal"), 1)
	}

	// After a kill the program is asked to stop, and has its keys until it does. As above, it first
	// waits out its own start, in which the guard has yet to learn of it.
	process := o.Start(o.TfmendCommand(script(`trap 'n=1' INT; sleep 1; echo ready; until [ "$n" ]; do sleep 0.05; done; sleep 0.5
curl -fsS --noproxy '*' -H "Authorization: $AWS_CONTAINER_AUTHORIZATION_TOKEN" "$AWS_CONTAINER_CREDENTIALS_FULL_URI" >keys`)...))
	process.Await("ready")
	process.Kill(false)
	process.Wait()
	awaitTrue(t, "the server has ended", func() bool { return len(keyServersOf(t, p)) == 0 })
	fixture.WantEqual(t, "the program got its keys", strings.Contains(o.Read("keys"), o.Account.Session().AccessKeyID), true)
}

// Terragrunt's iam_role gives each Terraform keys of its own, which may be for another account.
func TestTfmendInsideExecKeepsItsOwnKeys(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, fixture.AWSParameter)
	own := o.Account.NewSession(o.Account.Moto.NewAccount(), "unit")
	args := []string{"mend", "exec", "--", "env"}
	for name, value := range own.Env() {
		args = append(args, name+"="+value)
	}
	o.Tfmend(append(args, harness.Tfmend(t), "apply", "-auto-approve")...).WantCode(0).WantSilence()
	fixture.WantEqual(t, "who acted", o.Actors(stack.AnyAWS), []string{own.Account + "/unit"})
}

func TestExecChangesNoProfile(t *testing.T) {
	t.Parallel()
	for profile, message := range map[string]string{"own": "", "default": "the default profile has credentials"} {
		t.Run(profile, func(t *testing.T) {
			t.Parallel()
			o := newByDefault(t, fixture.AWSParameter)
			own := o.WriteProfile(profile)
			o.Write("aws.tf", strings.Replace(o.Read("aws.tf"), "region ", fmt.Sprintf("profile = %q\nregion ", profile), 1))
			run := o.Tfmend("mend", "exec", "--", harness.Tfmend(t), "apply", "-auto-approve").WantCode(0)
			if message == "" {
				run.WantSilence()
			} else {
				run.WantMessage(message)
			}
			fixture.WantEqual(t, "who acted", o.Actors(stack.Action("PutParameter")), []string{own.Account + "/personal"})
		})
	}
}

func TestSTSIsAskedWithTheUsersCABundle(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, fixture.AWSParameter)
	gateway, _ := url.Parse(o.Account.URL) // it is a test server's
	front := httptest.NewTLSServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(gateway) }})
	defer front.Close()
	o.Write("../ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})))
	o.Setenv("AWS_CA_BUNDLE", o.Path("../ca.pem"))
	o.Setenv("AWS_ENDPOINT_URL_STS", front.URL)
	o.Account.Expire()
	o.Tfmend("apply", "-auto-approve").WantCode(0).WantApplies(1).WantMessage("Terraform has the new keys")
	fixture.WantEqual(t, "writes", o.Account.Landed(), map[string]int{"ssm PutParameter": 1})
}
