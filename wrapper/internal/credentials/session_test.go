//go:build unix

package credentials

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/report"
)

func TestMain(m *testing.M) {
	if !ServeKeys() {
		os.Exit(m.Run())
	}
}

// rig is a session with a token service of its own, whose key ids read "account.role.session".
type rig struct {
	*KeepAlive
	*Refresher
	t     *testing.T
	given config.Env
	// said is the stream of JSON lines in which the user is addressed.
	said *os.File
	// ended holds the names of the sessions that have expired.
	ended *sync.Map
}

func newRig(t *testing.T, every time.Duration) rig {
	ended := &sync.Map{}
	hasEnded := func(name string) bool { _, found := ended.Load(name); return found }
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := regexp.MustCompile(`Credential=(\w+)\.(\w+)\.(\w+)/`).FindStringSubmatch(r.Header.Get("Authorization"))
		if id == nil || hasEnded(id[3]) {
			http.Error(w, "<E><Error><Code>ExpiredToken</Code><Message>hunter2</Message></Error></E>",
				http.StatusForbidden)
			return
		}
		if r.FormValue("Action") == "GetAccessKeyInfo" {
			if account, known := strings.CutPrefix(r.FormValue("AccessKeyId"), "dead-in-"); known {
				fmt.Fprintf(w, "<R><GetAccessKeyInfoResult><Account>%s</Account></GetAccessKeyInfoResult></R>", account)
			} else {
				http.Error(w, "<E><Error><Code>AccessDenied</Code></Error></E>", http.StatusForbidden)
			}
			return
		}
		fmt.Fprintf(w, "<R><GetCallerIdentityResult><Arn>arn:aws:sts::%s:assumed-role/%s/%s</Arn>"+
			"<Account>%[1]s</Account></GetCallerIdentityResult></R>", id[1], id[2], id[3])
	}))
	t.Cleanup(service.Close)
	alone(t, "AWS_ENDPOINT_URL="+service.URL)
	dir := t.TempDir()
	r := rig{t: t, ended: ended, given: config.Env{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir,
		awsKeyID + "=1.deploy.first", awsSecret + "=hunter2", awsToken + "=hunter2",
	}}
	r.Refresher = &Refresher{Command: "env >env; echo >>runs; cat printed", Every: every, Dir: dir}
	stream, err := os.Create(filepath.Join(dir, "said"))
	if err == nil {
		r.said, err = os.Open(stream.Name())
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = stream.Close(), r.said.Close() })
	r.KeepAlive = &KeepAlive{
		Supervisor: &proc.Supervisor{},
		Report:     report.New(output.New(stream, stream, true), report.Options{Log: zap.NewNop()}),
		File: func(name string, data []byte) (string, error) {
			return filepath.Join(dir, name), os.WriteFile(filepath.Join(dir, name), data, 0o600)
		},
	}
	r.Report.Console.Release(false) // no Terraform will open the stream
	return r
}

// start returns Terraform's environment. The run ends with the test, or with stop.
func (r rig) start(env config.Env) (_ config.Env, stop func()) {
	env, stop = r.Start(r.t.Context(), NewSession(*r.Refresher, Configuration{AWS: true}, env))
	stop = sync.OnceFunc(stop)
	r.t.Cleanup(stop)
	return env, stop
}

func (r rig) started(env config.Env) config.Env {
	env, _ = r.start(env)
	return env
}

// offer makes the refresh command print keys.
func (r rig) offer(id string, more ...string) {
	lines := append(more, awsKeyID+"="+id, awsSecret+"=hunter2", awsToken+"=hunter2")
	path, err := r.File("next", []byte(strings.Join(lines, "\n")))
	if err == nil {
		err = os.Rename(path, filepath.Join(r.Dir, "printed"))
	}
	if err != nil {
		r.t.Fatal(err)
	}
}

// awaitRefresh returns once a refresh has begun and ended.
func (r rig) awaitRefresh() {
	for want, deadline := r.runs()+2, time.Now().Add(time.Minute); r.runs() < want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatal("the refresh command is not being run")
		}
	}
}

func (r rig) runs() int {
	text, _ := os.ReadFile(filepath.Join(r.Dir, "runs"))
	return len(text)
}

// wantWarnings checks all the warnings since the last call.
func (r rig) wantWarnings(parts ...string) {
	r.t.Helper()
	var got []string
	lines, _ := io.ReadAll(r.said)
	for line := range strings.Lines(string(lines)) {
		if gjson.Get(line, `\@level`).Str == "warn" {
			got = append(got, gjson.Get(line, `\@message`).Str)
		}
	}
	for i, text := range got {
		if len(got) == len(parts) && (!strings.Contains(text, parts[i]) || strings.Contains(text, "hunter2")) {
			r.t.Errorf("want %q, and no secret, in %q", parts[i], text)
		}
	}
	if len(got) != len(parts) {
		r.t.Errorf("want warnings of %q, got %q", parts, got)
	}
}

// served returns the key id that a client with this environment gets, or why it gets none.
func served(env config.Env) string {
	request, _ := http.NewRequest(http.MethodGet, env.Get("AWS_CONTAINER_CREDENTIALS_FULL_URI"), nil)
	request.Header.Set("Authorization", env.Get("AWS_CONTAINER_AUTHORIZATION_TOKEN"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "no server"
	}
	defer response.Body.Close()
	var keys struct{ AccessKeyID string }
	if json.NewDecoder(response.Body).Decode(&keys) != nil {
		return response.Status
	}
	return keys.AccessKeyID
}

func (r rig) wantServed(env config.Env, want string) {
	r.t.Helper()
	if got := served(env); got != want {
		r.t.Errorf("the client gets %q, want %q", got, want)
	}
}

func TestServerNeedsItsTokenAndEndsWithTheRun(t *testing.T) {
	r := newRig(t, time.Hour)
	r.offer("1.deploy.second", "TF_VAR_token=new")
	env, stop := r.start(r.given)
	r.wantServed(env, "1.deploy.second")
	r.wantServed(env.With("AWS_CONTAINER_AUTHORIZATION_TOKEN="), "401 Unauthorized")
	r.wantServed(env.With("AWS_CONTAINER_AUTHORIZATION_TOKEN=other"), "401 Unauthorized")
	if text := strings.Join(env, " "); strings.Contains(text, "hunter2") || strings.Contains(text, "TF_VAR_") {
		t.Errorf("Terraform's environment is %s", text)
	}
	stop()
	r.wantServed(env, "no server")
	r.wantWarnings()
}

func TestOnlyTheRunsIdentityIsServed(t *testing.T) {
	r := newRig(t, time.Millisecond)
	r.offer("1.deploy.second")
	env, stop := r.start(r.given)
	for id, warning := range map[string]string{
		"2.deploy.third": "another account", "1.admin.third": "another role", "dead": "ExpiredToken",
	} {
		r.offer(id)
		r.awaitRefresh()
		if _, next, err := r.Renew(t.Context(), env); err == nil || HasAWSKeys(next) {
			t.Errorf("a renewal took the keys %s", id)
		}
		r.wantServed(env, "1.deploy.second")
		r.wantWarnings(warning)
	}
	r.offer("1.deploy.fourth")
	r.awaitRefresh()
	r.wantServed(env, "1.deploy.fourth")
	stop()
	if own, err := os.ReadFile(filepath.Join(r.Dir, "env")); err != nil ||
		strings.Contains(string(own), "AWS_CONTAINER") {
		t.Errorf("the refresh command was pointed at the server (%v)", err)
	}
}

func TestNothingIsServedIfTheIdentityCouldChange(t *testing.T) {
	for setting, warning := range map[string]string{
		"AWS_PROFILE=a": "AWS_PROFILE is set", "AWS_WEB_IDENTITY_TOKEN_FILE=a": "AWS_WEB_IDENTITY_TOKEN_FILE is set",
		awsKeyID + "=": "did not begin with keys", awsKeyID + "=dead": "cannot confirm",
	} {
		r := newRig(t, time.Hour)
		r.Mode = Always
		r.offer("1.deploy.second")
		given := r.given.With(setting)
		if env := r.started(given); strings.Join(env, " ") != strings.Join(given, " ") {
			t.Errorf("with %s the environment became %q", setting, env)
		}
		r.wantWarnings(warning)
	}
}

func TestKeysOfAnUnknownAccountAreServedOnlyToARetry(t *testing.T) {
	r := newRig(t, time.Hour)
	r.offer("1.deploy.second")
	env := r.started(r.given.With(awsKeyID + "=dead"))
	r.wantServed(env, "dead")
	r.wantWarnings("cannot confirm")
	_, env, err := r.Renew(t.Context(), env)
	if err != nil || HasAWSKeys(env) {
		t.Fatalf("the environment is %q (%v)", env, err)
	}
	r.wantServed(env, "1.deploy.second")
}

func TestRenewalConfirmsTheAccount(t *testing.T) {
	for _, c := range []struct{ first, next, want string }{
		{"1.deploy.first", "1.deploy.second", "confirmed"},
		{"1.deploy.first", "1.other.second", "confirmed"}, // as Vault makes a new user for each lease
		{"1.deploy.first", "2.deploy.second", "another account"},
		{"1.deploy.first", "dead", "not known"},
		{"dead-in-1", "1.deploy.second", "confirmed"},
		{"dead-in-1", "2.deploy.second", "another account"},
		{"dead", "2.deploy.second", "not known"},
	} {
		for _, inFile := range []bool{false, true} {
			r := newRig(t, 0)
			r.offer(c.next)
			env := r.given.With(awsKeyID + "=" + c.first)
			if inFile {
				write := func(id string) string {
					return `printf '[default]\naws_access_key_id=` + id + `\naws_secret_access_key=a\n' >keys`
				}
				env = withoutKeys(env).With(awsCredentialsFile + "=keys")
				_, _ = Refresher{Command: write(c.first), Dir: r.Dir}.Refresh(t.Context(), env)
				r.Command = write(c.next)
			}
			env = r.started(env)
			_, _, err := r.Renew(t.Context(), env)
			got := map[bool]string{true: "confirmed", false: "not known"}[r.AWSAccountConfirmed()]
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, c.want) {
				t.Errorf("%+v, in a file %t: %s", c, inFile, got)
			}
		}
	}
}

func TestByDefaultOnlyDeadKeysAreRenewedAtTheStart(t *testing.T) {
	for first, want := range map[string]string{
		"1.deploy.first": "1.deploy.first", "dead-in-1": "1.deploy.second", "dead-in-2": "dead-in-2", "dead": "dead",
	} {
		r := newRig(t, 0)
		r.Mode = WhereSafe
		r.offer("1.deploy.second")
		r.wantServed(r.started(r.given.With(awsKeyID+"="+first)), want)
		r.wantWarnings()
	}
}

func TestByDefaultACommandWithNoKeysRunsOnce(t *testing.T) {
	r := newRig(t, 0)
	r.Mode, r.Command = WhereSafe, "echo >>runs"
	r.wantServed(r.started(r.given), "1.deploy.first")
	r.expire("first")
	r.expire("first")
	r.wantWarnings("prints no AWS keys")
	if r.runs() != 1 {
		t.Errorf("the command ran %d times", r.runs())
	}
}

// nested returns the session of a tfmend that has been started with env.
func (r rig) nested(env config.Env) *Session {
	return NewSession(Refresher{Command: r.Command, Dir: r.Dir}, Configuration{AWS: true}, env)
}

func TestKeysThatExpireUnderAWholeJob(t *testing.T) {
	r := newRig(t, 0)
	r.Mode = Always
	r.offer("1.deploy.second")
	env := r.started(r.given)
	renew := func(want, served string) {
		t.Helper()
		if _, _, err := r.nested(env).Renew(t.Context(), env); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		r.wantServed(env, served)
	}

	// The first keys have outlived the second, and there are no better ones.
	r.ended.Store("second", true)
	renew("<nil>", "1.deploy.first")

	r.ended.Store("first", true)
	r.offer("2.deploy.third")
	renew("could not renew them", "1.deploy.first")
	r.offer("1.deploy.fourth")
	renew("<nil>", "1.deploy.fourth")
}

// expire ends a session, and returns once keep-alive has checked its keys.
func (r rig) expire(session string) {
	r.ended.Store(session, true)
	_, _ = askOuter(r.t.Context(), r.server.address, http.MethodPost) // the caller checks what is served
}

// A nested tfmend's check may get its turn only after the run, when the command would be killed halfway.
func TestNoRefreshBeginsAfterTheRun(t *testing.T) {
	r := newRig(t, 0)
	r.Mode = WhereSafe
	r.offer("1.deploy.second")
	r.wantServed(r.started(r.given), "1.deploy.first")
	r.locked(func() { r.keys.Expires = time.Now() })
	over, end := context.WithCancel(t.Context())
	end()
	if expired := r.check(over, t.Context(), true); !expired || r.runs() != 0 {
		t.Errorf("expired is %t, and the command ran %d times", expired, r.runs())
	}
}

func TestOneEmptyOutputDoesNotEndKeepAlive(t *testing.T) {
	r := newRig(t, 0)
	r.Mode, r.Command = WhereSafe, `echo >>runs; [ $(wc -l <runs) = 2 ] || cat printed`
	r.offer("1.deploy.second")
	env := r.started(r.given)
	r.wantServed(env, "1.deploy.first")
	r.expire("first")
	r.offer("1.deploy.third")
	r.expire("second")
	r.wantServed(env, "1.deploy.second")
	r.expire("second")
	r.wantServed(env, "1.deploy.third")
}

func TestFailedRefreshIsOneWarning(t *testing.T) {
	r := newRig(t, time.Millisecond)
	env := r.started(r.given) // there is nothing to print yet
	r.awaitRefresh()
	r.wantWarnings("TFMEND_REFRESH_COMMAND failed")
	r.wantServed(env, "1.deploy.first")
	r.offer("1.deploy.second")
	r.awaitRefresh()
	r.wantServed(env, "1.deploy.second")
}

func TestEndOfTheAWSSessionIsAnnouncedOnce(t *testing.T) {
	r := newRig(t, 0)
	in := func(d time.Duration) string { return awsExpiration + "=" + time.Now().Add(d).Format(time.RFC3339Nano) }
	env := r.started(r.given.With(in(100 * time.Millisecond)))
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if said, err := r.said.Stat(); err != nil || said.Size() > 0 {
			break
		}
	}
	r.offer("1.deploy.second", in(100*time.Millisecond))
	if _, _, err := r.Renew(t.Context(), env); err != nil {
		t.Fatal(err)
	}
	time.Sleep(200 * time.Millisecond)
	r.wantWarnings("the AWS session expired")
}

func TestCheck(t *testing.T) {
	dir := t.TempDir()
	for name, mode := range map[string]os.FileMode{"my script": 0o755, "notes": 0o644} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho >ran\n"), mode); err != nil {
			t.Fatal(err)
		}
	}
	const fine, missing, syntax = "<nil>", "does not exist", "syntax"
	for command, want := range map[string]string{
		"echo >ran": fine, `"./my script" | cat`: fine, "A=1 cat x": fine, "if true; then echo >ran; fi": fine,
		"(echo >ran)": fine, "{ echo >ran; }": fine, `"$(echo >ran)"`: fine, "a=$(cat x y) && echo": fine,
		"# note\necho": fine, "~/bin/x": fine, "set -e\necho": fine, "2>/dev/null cat x": fine,
		"hunter2 --flag": missing, "A=1 hunter2 >x": missing, "./hunter2": missing, "./notes": missing,
		"hunter2;":      missing,
		`echo "hunter2`: syntax, "if hunter2": syntax,
	} {
		got := fmt.Sprint(CheckCommand(t.Context(), Refresher{Command: command, Dir: dir},
			config.Env{"PATH=" + os.Getenv("PATH")}))
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q gives %s, want %s", command, got, want)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "ran")); err == nil {
		t.Error("a command was run")
	}
}
