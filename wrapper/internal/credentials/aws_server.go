package credentials

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"tfmend/wrapper/internal/cmdline"
)

// servedLife is how long a client is told that keys last, whatever their real
// life. It then asks again soon, and so takes up new keys while the old ones work.
const servedLife = time.Minute

// keyServer gives AWS keys to Terraform and its children, as a container's credential endpoint does.
type keyServer struct {
	url, token string
	server     *http.Server
}

// serveKeys starts a server on loopback that answers with what keys returns.
func serveKeys(keys func() awsKeys) (*keyServer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &keyServer{url: "http://" + listener.Addr().String() + "/", token: rand.Text()}
	answer := func(w http.ResponseWriter, r *http.Request) {
		// Other users of the machine can reach the port, but cannot read Terraform's environment.
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(s.token)) != 1 {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		k := keys()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(struct { // a client that hangs up needs no answer
			AccessKeyID                        string `json:"AccessKeyId"`
			SecretAccessKey, Token, Expiration string
		}{k.id, k.secret, k.token, time.Now().Add(servedLife).UTC().Format(time.RFC3339)})
	}
	s.server = &http.Server{
		Handler: http.HandlerFunc(answer), ReadHeaderTimeout: 10 * time.Second, ErrorLog: log.New(io.Discard, "", 0),
	}
	go func() { _ = s.server.Serve(listener) }() // it returns when the server is closed
	return s, nil
}

// cover points env at the server, and takes out the variables that would outrank it.
func (s *keyServer) cover(env cmdline.Env) cmdline.Env {
	env = unset(withoutKeys(env), "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
	env = unset(env, otherSources...)
	return env.With("AWS_CONTAINER_CREDENTIALS_FULL_URI="+s.url, "AWS_CONTAINER_AUTHORIZATION_TOKEN="+s.token)
}

func (s *keyServer) close() { _ = s.server.Close() } // the process is about to end
