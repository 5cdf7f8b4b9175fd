package credentials

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/proc"
)

const (
	serverURL   = "AWS_CONTAINER_CREDENTIALS_FULL_URI"
	serverToken = "AWS_CONTAINER_AUTHORIZATION_TOKEN"
	sidecarName = "aws-keys"
)

// keyServer gives AWS keys to Terraform and its children, as a container's credential endpoint does.
// It runs in a sidecar, since Terraform needs keys to save its state even if tfmend has been killed.
type keyServer struct {
	address
	// send returns once clients get the update.
	send  func(update)
	close func()
	// variables hide the profiles that would outrank the server.
	variables []string
	lastCheck checkResult
}

// cover points env at the server, if there is one, and takes out the variables that would outrank it.
func (s *keyServer) cover(env config.Env) config.Env {
	if s == nil {
		return env
	}
	env = unset(withoutKeys(env), "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
	return unset(env, otherSources...).With(serverURL+"="+s.URL, serverToken+"="+s.Token).With(s.variables...)
}

// address is what a client needs.
type address struct{ URL, Token string }

// update is what a session tells its server.
type update struct {
	Keys      awsKeys
	LastCheck checkResult
	// Hold makes clients wait for the next update.
	Hold bool
	// End ends the sidecar, even if a daemon that the program left behind still holds its lifeline.
	End bool
}

// checkResult is the result of the latest check that a nested tfmend asked for.
type checkResult struct {
	Number int
	// Expired is set if the keys had expired, and could not be renewed.
	Expired bool
}

// reply is what a sidecar tells its session: that it has taken an update, or that the keys need a check.
type reply struct{ Check bool }

// startKeyServer starts a server. It calls check whenever a nested tfmend has found the keys expired,
// and answers that tfmend once an update has the result.
func startKeyServer(supervisor *proc.Supervisor, first update, check func()) (*keyServer, error) {
	if runtime.GOOS == "windows" { // there, Terraform ends with a killed tfmend
		l, err := listen(first, check)
		if err != nil {
			return nil, err
		}
		return &keyServer{address: l.address, send: l.set, close: l.close}, nil
	}
	sidecar, err := supervisor.StartSidecar(sidecarName)
	if err != nil {
		return nil, err
	}
	s, taken := &keyServer{}, make(chan struct{})
	if sidecar.Send(first) != nil || sidecar.Receive(&s.address) != nil {
		sidecar.Stop()
		return nil, errors.New("cannot listen on 127.0.0.1")
	}
	s.send = func(u update) {
		if sidecar.Send(u) == nil { // its clients report a server that has ended
			<-taken
		}
	}
	s.close = func() {
		s.send(update{End: true})
		sidecar.Stop()
	}
	go func() {
		defer close(taken)
		for m := (reply{}); sidecar.Receive(&m) == nil; {
			if m.Check {
				check()
			} else {
				taken <- struct{}{}
			}
		}
	}()
	return s, nil
}

// ServeKeys does the work of a keep-alive's sidecar, and returns true, if this process was started as one.
func ServeKeys() bool {
	return proc.ServeSidecar(sidecarName, func(parent *proc.Link, done <-chan struct{}) {
		var u update
		if parent.Receive(&u) != nil {
			return
		}
		l, err := listen(u, func() { _ = parent.Send(reply{Check: true}) }) // a dead parent has left the last update
		if err != nil {
			return
		}
		defer l.close()
		_ = parent.Send(l.address)
		for parent.Receive(&u) == nil {
			if u.End {
				return
			}
			l.set(u)
			_ = parent.Send(reply{})
		}
		// tfmend was killed. Terraform is stopping, and the last keys are the best there are.
		l.set(update{Keys: u.Keys, End: true})
		<-done
	})
}

// listener is the HTTP side of a [keyServer].
type listener struct {
	address
	server *http.Server
	check  func()

	mu   sync.Mutex
	last update
	// next is closed by the next update.
	next chan struct{}
}

func listen(first update, check func()) (*listener, error) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &listener{
		address: address{"http://" + port.Addr().String() + "/", rand.Text()},
		check:   check, last: first, next: make(chan struct{}),
	}
	l.server = &http.Server{Handler: l, ReadHeaderTimeout: 10 * time.Second, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = l.server.Serve(port) }() // it returns when the server is closed
	return l, nil
}

func (l *listener) close() { _ = l.server.Close() } // the process is about to end

func (l *listener) set(u update) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.next)
	l.last, l.next = u, make(chan struct{})
}

func (l *listener) get() (update, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last, l.next
}

func (l *listener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Other users of the machine can reach the port, but cannot read Terraform's environment.
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(l.Token)) != 1 {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	u, next := l.get()
	asks, before := r.Method == http.MethodPost, u.LastCheck.Number
	if asks {
		l.check()
	}
	for ; u.Hold || asks && u.LastCheck.Number == before && !u.End; u, next = l.get() {
		select {
		case <-next:
		case <-r.Context().Done():
			return
		}
	}
	if asks && u.LastCheck.Expired {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	end := statedEnd(u.Keys, r.UserAgent()).UTC().Format(time.RFC3339)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(servedKeys{u.Keys.ID, u.Keys.Secret, u.Keys.Token, end}) // the client may have gone
}

// servedKeys is the answer of a container's credential endpoint.
type servedKeys struct {
	AccessKeyID                        string `json:"AccessKeyId"`
	SecretAccessKey, Token, Expiration string
}

// debugLog names a variable that turns Terraform's debug log on, or is "". The AWS provider and the
// s3 backend write each answer of a server of keys to that log, with the token in clear.
func debugLog(env config.Env) string {
	for _, entry := range env.Only("TF_LOG") {
		name, level, _ := strings.Cut(entry, "=")
		// Terraform takes a level that it does not know for TRACE.
		if !strings.HasPrefix(name, "TF_LOG_PATH") &&
			!slices.Contains([]string{"", "OFF", "ERROR", "WARN", "INFO"}, strings.ToUpper(level)) {
			return name
		}
	}
	return ""
}

// statedEnd is when a client is told that keys expire.
//
// The Go SDK, in Terraform and its providers, asks again from five minutes before that time, and never
// enforces it. It is told of one minute, so it asks before each request, and even a retry gets new keys.
// The AWS CLI does enforce it, also on keys that a script has exported. It is told the truth, or,
// if that is not known, the hour that a session lasts by default. Neither names its SDK in this request.
func statedEnd(keys awsKeys, agent string) time.Time {
	switch now := time.Now(); {
	case !strings.HasPrefix(agent, "python-urllib3"):
		return now.Add(time.Minute)
	case keys.Expires.After(now):
		return keys.Expires
	default:
		return now.Add(time.Hour)
	}
}
