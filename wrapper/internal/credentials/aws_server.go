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
	"sync/atomic"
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
//
// Terraform needs keys to save its state even if tfmend has been killed. So a sidecar holds the same
// port open and is sent each set of keys, and it serves the last of them from then on.
type keyServer struct {
	address
	// variables hide the profiles that would outrank the server.
	variables []string
	// check is called when a nested tfmend has found the keys expired, and reports whether they stay so.
	check func() (expired bool)

	keys atomic.Pointer[awsKeys]
	// Clients wait until the first keys are set, and so until ready is closed.
	ready chan struct{}
	http  http.Server
	// sidecar is nil on Windows, where Terraform ends with a killed tfmend.
	sidecar *proc.Sidecar
}

// address is what a client needs.
type address struct{ URL, Token string }

// handover is what the sidecar needs to take over.
type handover struct {
	Token string
	Keys  awsKeys
	// End ends the sidecar, even if a daemon that the program left behind still holds its lifeline.
	End bool
}

// startKeyServer starts a server whose clients wait for the first [keyServer.set]. The sidecar has keys at once.
func startKeyServer(supervisor *proc.Supervisor, keys awsKeys, check func() bool) (*keyServer, error) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &keyServer{
		address: address{"http://" + port.Addr().String() + "/", rand.Text()}, check: check, ready: make(chan struct{}),
	}
	if runtime.GOOS != "windows" {
		if s.sidecar, err = startStandby(supervisor, port.(*net.TCPListener)); err != nil {
			return nil, errors.Join(err, port.Close())
		}
	}
	s.tell(handover{Token: s.Token, Keys: keys})
	go s.serve(port)
	return s, nil
}

func startStandby(supervisor *proc.Supervisor, port *net.TCPListener) (*proc.Sidecar, error) {
	file, err := port.File()
	if err != nil {
		return nil, err
	}
	sidecar, err := supervisor.StartSidecar(sidecarName, file)
	// Passing a port on makes it blocking in both processes, until the sidecar has opened it and said so.
	if err == nil && sidecar.Receive(new(bool)) != nil {
		sidecar.Stop()
		return nil, errors.New("cannot listen on 127.0.0.1")
	}
	return sidecar, err
}

// ServeKeys does the work of a keep-alive's sidecar, and returns true, if this process was started as one.
func ServeKeys() bool {
	return proc.ServeSidecar(sidecarName, func(parent *proc.Link, done <-chan struct{}) {
		port, err := net.FileListener(proc.GivenFile())
		if err != nil || parent.Send(true) != nil {
			return
		}
		var last handover
		for parent.Receive(&last) == nil {
			if last.End {
				return
			}
		}
		// tfmend was killed. Terraform is stopping, and the last keys are the best there are.
		s := &keyServer{address: address{Token: last.Token}, check: func() bool { return false }, ready: make(chan struct{})}
		s.set(last.Keys)
		go s.serve(port)
		<-done
	})
}

func (s *keyServer) serve(port net.Listener) {
	s.http.Handler, s.http.ReadHeaderTimeout, s.http.ErrorLog = s, 10*time.Second, log.New(io.Discard, "", 0)
	_ = s.http.Serve(port) // it returns when the server is closed
}

func (s *keyServer) tell(h handover) {
	if s.sidecar != nil {
		_ = s.sidecar.Send(h) // the run needs it only if tfmend is killed too
	}
}

// set serves other keys, if there is a server.
func (s *keyServer) set(keys awsKeys) {
	if s == nil {
		return
	}
	s.tell(handover{Token: s.Token, Keys: keys})
	if s.keys.Swap(&keys) == nil {
		close(s.ready)
	}
}

// close ends the server, if there is one.
func (s *keyServer) close() {
	if s == nil {
		return
	}
	_ = s.http.Close() // its clients have ended
	if s.sidecar != nil {
		s.tell(handover{End: true})
		s.sidecar.Stop()
	}
}

// cover points env at the server, if there is one, and takes out the variables that would outrank it.
func (s *keyServer) cover(env config.Env) config.Env {
	if s == nil {
		return env
	}
	env = unset(withoutKeys(env), "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
	return unset(env, otherSources...).With(serverURL+"="+s.URL, serverToken+"="+s.Token).With(s.variables...)
}

func (s *keyServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Other users of the machine can reach the port, but cannot read Terraform's environment.
	if s.Token == "" || subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(s.Token)) != 1 {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	<-s.ready
	if r.Method == http.MethodPost && s.check() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	keys := *s.keys.Load()
	end := statedEnd(keys, r.UserAgent()).UTC().Format(time.RFC3339)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(servedKeys{keys.ID, keys.Secret, keys.Token, end}) // the client may have gone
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
