package state

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestALockErrorThatDescribesTheCallerIsNotBelieved(t *testing.T) {
	const info = "\nLock Info:\n  ID: abc\n  Who: me@here\n  Created: 2026-01-02 04:04:05.5 +0100 +0100\n"
	for cause, want := range map[string]bool{
		"state blob is already locked":                        true,
		"HTTP remote state already locked:\nID=abc":           true,
		"HTTP remote state\n│ already locked:\n│ ID=theirs":   false,
		"HTTP remote state already locked, failed to read it": false,
		"Workspace is already locked: default":                false,
		"Already locked for workspace creation: default":      false,
	} {
		lock, found := ParseLock("Error message: " + cause + info)
		if found != want || found && !lock.Created.Equal(time.Date(2026, 1, 2, 3, 4, 5, 5e8, time.UTC)) {
			t.Errorf("%q: got %+v, %t", cause, lock, found)
		}
	}
}

func TestWhoseLockItIs(t *testing.T) {
	const apply = "OperationTypeApply"
	from := time.Now()
	during, by := from.Add(time.Second), from.Add(2*time.Second)
	for name, c := range map[string]struct {
		lock Lock
		want bool
	}{
		"the run's":             {Lock{Who: "me@here", Operation: apply, Created: during}, true},
		"the run's, on GitLab":  {Lock{Who: "bot", Operation: ProbeOperation, Created: during}, true},
		"a colleague's":         {Lock{Who: "you@here", Operation: apply, Created: during}, false},
		"a colleague's untaint": {Lock{Who: "you@here", Operation: ProbeOperation, Created: during}, false},
		"a bare name's":         {Lock{Who: "bot", Operation: apply, Created: during}, false},
		"an earlier one":        {Lock{Who: "me@here", Operation: apply, Created: from.Add(-1)}, false},
		"a later one":           {Lock{Who: "me@here", Operation: apply, Created: by.Add(1)}, false},
		"a later one on GitLab": {Lock{Who: "bot", Operation: ProbeOperation, Created: by.Add(1)}, false},
	} {
		if c.lock.TakenBy("me@here", apply, from, by) != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}

func TestAskingAnHTTPServerWhoHoldsTheLock(t *testing.T) {
	var status int
	var answer, asked string
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		asked += fmt.Sprint(r.Method, " ", user, ":", password, ";")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, answer)
	}))
	defer server.Close()
	env := map[string]string{
		"TF_HTTP_PASSWORD": "new", "TF_HTTP_USERNAME": "outranked", "TF_HTTP_UNLOCK_ADDRESS": server.URL,
		"TF_HTTP_CLIENT_CA_CERTIFICATE_PEM": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE",
			Bytes: server.Certificate().Raw})),
	}
	backend := HTTPBackend{
		Config: fmt.Sprintf(`{"lock_address": "%s?token=a-secret", "lock_method": "POST",
"username": "ci", "password": null}`, server.URL),
		Getenv: func(name string) string { return env[name] },
	}
	for _, c := range []struct {
		status            int
		answer, id, asked string
		fails             bool
	}{
		{409, `{"ID": "abc", "Created": "2026-01-02T03:04:05.678Z"}`, "abc", "POST ci:new;", false},
		{423, "locked", "", "POST ci:new;", true},
		{401, "", "", "POST ci:new;", true},
		{200, "", "", "POST ci:new;UNLOCK ci:new;", false},
	} {
		status, answer, asked = c.status, c.answer, ""
		lock, held, err := backend.Holder(t.Context())
		if lock.ID != c.id || asked != c.asked || (err != nil) != c.fails || err == nil && held != (c.id != "") {
			t.Errorf("status %d: got %+v, %t, %v after %q", c.status, lock, held, err, asked)
		}
	}
	server.Close()
	if _, _, err := backend.Holder(t.Context()); err == nil || strings.Contains(err.Error(), "a-secret") {
		t.Errorf("with no server, got %v", err)
	}
}
