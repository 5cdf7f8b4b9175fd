//go:build unix

package credentials

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"tfmend/wrapper/internal/cmdline"
)

// rig is a session with a token service of its own, whose key ids read "account.role.session".
type rig struct {
	*Session
	t        *testing.T
	env      cmdline.Env
	warnings chan string
}

func newRig(t *testing.T, every time.Duration) rig {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := regexp.MustCompile(`Credential=(\w+)\.(\w+)\.(\w+)/`).FindStringSubmatch(r.Header.Get("Authorization"))
		if id == nil {
			http.Error(w, "<E><Error><Code>ExpiredToken</Code><Message>hunter2</Message></Error></E>",
				http.StatusForbidden)
			return
		}
		fmt.Fprintf(w, "<R><GetCallerIdentityResult><Arn>arn:aws:sts::%s:assumed-role/%s/%s</Arn>"+
			"</GetCallerIdentityResult></R>", id[1], id[2], id[3])
	}))
	t.Cleanup(service.Close)
	dir := t.TempDir()
	r := rig{t: t, warnings: make(chan string, 100), env: cmdline.Env{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "AWS_ENDPOINT_URL=" + service.URL,
		awsKeyID + "=1.deploy.first", awsSecret + "=hunter2", awsToken + "=hunter2",
	}}
	r.Session = &Session{
		Refresher:   Refresher{Command: "env >env; echo >>runs; cat printed", Every: every, Dir: dir},
		Warn:        func(format string, args ...any) { r.warnings <- fmt.Sprintf(format, args...) },
		ProfileUser: func() (string, error) { return "", nil },
		File: func(name string, data []byte) (string, error) {
			return filepath.Join(dir, name), os.WriteFile(filepath.Join(dir, name), data, 0o600)
		},
	}
	t.Cleanup(r.Stop)
	return r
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
	runs := func() int { text, _ := os.ReadFile(filepath.Join(r.Dir, "runs")); return len(text) }
	for want, deadline := runs()+2, time.Now().Add(time.Minute); runs() < want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatal("the refresh command is not being run")
		}
	}
}

// wantWarnings checks all the warnings since the last call.
func (r rig) wantWarnings(parts ...string) {
	r.t.Helper()
	var got []string
	for len(r.warnings) > 0 {
		got = append(got, <-r.warnings)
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
func served(env cmdline.Env) string {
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

func (r rig) wantServed(env cmdline.Env, want string) {
	r.t.Helper()
	if got := served(env); got != want {
		r.t.Errorf("the client gets %q, want %q", got, want)
	}
}

func TestServerNeedsItsTokenAndEndsWithTheRun(t *testing.T) {
	r := newRig(t, time.Hour)
	r.offer("1.deploy.second", "TF_VAR_token=new")
	env := r.Start(t.Context(), r.env)
	r.wantServed(env, "1.deploy.second")
	r.wantServed(env.With("AWS_CONTAINER_AUTHORIZATION_TOKEN="), "401 Unauthorized")
	r.wantServed(env.With("AWS_CONTAINER_AUTHORIZATION_TOKEN=other"), "401 Unauthorized")
	if text := strings.Join(env, " "); strings.Contains(text, "hunter2") || strings.Contains(text, "TF_VAR_") {
		t.Errorf("Terraform's environment is %s", text)
	}
	r.Stop()
	r.wantServed(env, "no server")
	r.wantWarnings()
}

func TestOnlyTheRunsIdentityIsServed(t *testing.T) {
	r := newRig(t, time.Millisecond)
	r.offer("1.deploy.second")
	env := r.Start(t.Context(), r.env)
	for id, warning := range map[string]string{
		"2.deploy.third": "another account or role", "1.admin.third": "another account or role", "dead": "ExpiredToken",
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
	r.Stop()
	if own, err := os.ReadFile(filepath.Join(r.Dir, "env")); err != nil ||
		strings.Contains(string(own), "AWS_CONTAINER") {
		t.Errorf("the refresh command was pointed at the server (%v)", err)
	}
}

func TestNothingIsServedIfTheIdentityCouldChange(t *testing.T) {
	for setting, warning := range map[string]string{
		"AWS_PROFILE=a": "AWS_PROFILE is set", "AWS_WEB_IDENTITY_TOKEN_FILE=a": "AWS_WEB_IDENTITY_TOKEN_FILE is set",
		awsKeyID + "=": "did not begin with keys", awsKeyID + "=dead": "ExpiredToken",
	} {
		r := newRig(t, time.Hour)
		r.offer("1.deploy.second")
		given := r.env.With(setting)
		if env := r.Start(t.Context(), given); strings.Join(env, " ") != strings.Join(given, " ") {
			t.Errorf("with %s the environment became %q", setting, env)
		}
		r.wantWarnings(warning)
	}
}

func TestServingStartsAfterDeadKeysAreRenewed(t *testing.T) {
	r := newRig(t, time.Hour)
	r.offer("1.deploy.second")
	_, env, err := r.Renew(t.Context(), r.Start(t.Context(), r.env.With(awsKeyID+"=dead")))
	if err != nil || HasAWSKeys(env) {
		t.Fatalf("the environment is %q (%v)", env, err)
	}
	r.wantServed(env, "1.deploy.second")
}

func TestFailedRefreshIsOneWarning(t *testing.T) {
	r := newRig(t, time.Millisecond)
	env := r.Start(t.Context(), r.env) // there is nothing to print yet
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
	env := r.Start(t.Context(), r.env.With(in(100*time.Millisecond)))
	select {
	case text := <-r.warnings:
		r.warnings <- text
	case <-time.After(time.Minute):
	}
	r.offer("1.deploy.second", in(100*time.Millisecond))
	if _, _, err := r.Renew(t.Context(), env); err != nil {
		t.Fatal(err)
	}
	time.Sleep(200 * time.Millisecond)
	r.wantWarnings("the AWS session ran out")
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
		got := fmt.Sprint(Refresher{Command: command, Dir: dir}.Check(t.Context(),
			cmdline.Env{"PATH=" + os.Getenv("PATH")}))
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q gives %s, want %s", command, got, want)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "ran")); err == nil {
		t.Error("a command was run")
	}
}
