package rescue

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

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
	backend := httpBackend{
		config: fmt.Sprintf(`{"lock_address": "%s?token=a-secret", "lock_method": "POST",
"username": "ci", "password": null}`, server.URL),
		getenv: func(name string) string { return env[name] },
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
		lock, err := backend.holder(t.Context())
		if (lock != nil) != (c.id != "") || lock != nil && lock.ID != c.id || asked != c.asked || (err != nil) != c.fails {
			t.Errorf("status %d: got %+v, %v after %q", c.status, lock, err, asked)
		}
	}
	server.Close()
	if _, err := backend.holder(t.Context()); err == nil || strings.Contains(err.Error(), "a-secret") {
		t.Errorf("with no server, got %v", err)
	}
}
