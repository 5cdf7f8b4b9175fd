//go:build unix

// Slimaws stands between Terraform and the real AWS provider, whose path is its
// argument, and makes each Terraform command several times cheaper.
//
// Most of a command's time goes on the schemas of 1,700 resource types. Slimaws
// hides those that no test uses. It also remembers the answers that depend on
// nothing but the question, which are schemas and validation. Every other call
// goes to the real provider, which is started only when one arrives.
//
// It speaks gRPC as plain HTTP/2, and so needs TF_DISABLE_PLUGIN_TLS.
package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

func main() {
	// Terraform decides what an interrupt means for a provider.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)

	socket := filepath.Join(os.TempDir(), fmt.Sprint("slimaws", os.Getpid()))
	listener, err := net.Listen("unix", socket)
	check(err)
	fmt.Printf("1|5|unix|%s|grpc|\n", socket)

	f := &front{binary: os.Args[1], socket: socket}
	f.provider = sync.OnceValue(f.start)
	server := http.Server{Handler: f, Protocols: plainHTTP2()}
	check(server.Serve(listener))
}

// unimplemented is the gRPC status that Terraform accepts of the side channels, and of calls newer than the provider.
const unimplemented = "12"

type front struct {
	binary, socket string
	provider       func() *http.Transport

	mu      sync.Mutex
	process *os.Process // nil until the provider has started
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/grpc")
	if r.URL.Path == "/plugin.GRPCController/Shutdown" {
		f.exit()
	}
	if !strings.HasPrefix(r.URL.Path, "/tfplugin5.") {
		w.Header().Set("Grpc-Status", unimplemented)
		return
	}
	question, err := io.ReadAll(r.Body)
	if err != nil {
		return // Terraform has cancelled the call
	}

	method := path.Base(r.URL.Path)
	digest := sha256.Sum256(append([]byte(f.binary+" "+method+" "), question...))
	memo := filepath.Join(filepath.Dir(os.Args[0]), fmt.Sprintf("%x", digest))
	answer, err := os.ReadFile(memo)
	if err != nil {
		if answer, err = f.ask(r, question); err != nil {
			status := "2" // unknown
			if errors.Is(err, errors.ErrUnsupported) {
				status = unimplemented
			}
			w.Header().Set("Grpc-Status", status)
			w.Header().Set("Grpc-Message", err.Error())
			return
		}
		if method == "GetSchema" {
			answer = slim(answer)
		}
		if isPure(method) {
			draft, err := os.CreateTemp(filepath.Dir(memo), "")
			check(err)
			check(draft.Close())
			check(os.WriteFile(draft.Name(), answer, 0o600))
			check(os.Rename(draft.Name(), memo))
		}
	}
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	_, _ = w.Write(answer) // a cancelled call needs no answer
}

// isPure reports whether a method's answer depends only on its question.
func isPure(method string) bool {
	return strings.HasPrefix(method, "Validate") || method == "PrepareProviderConfig" ||
		method == "GetSchema" || method == "GetResourceIdentitySchemas"
}

// ask passes a call on to the real provider.
func (f *front) ask(r *http.Request, question []byte) ([]byte, error) {
	call, err := http.NewRequestWithContext(r.Context(), r.Method, "http://provider"+r.URL.Path, bytes.NewReader(question))
	check(err)
	call.Header = r.Header
	reply, err := f.provider().RoundTrip(call)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	answer, err := io.ReadAll(reply.Body)
	if reply.Header.Get("Grpc-Status") == unimplemented {
		return nil, errors.ErrUnsupported
	}
	if err == nil && reply.Trailer.Get("Grpc-Status") != "0" {
		err = fmt.Errorf("the provider failed: %s%s", reply.Header.Get("Grpc-Message"), reply.Trailer.Get("Grpc-Message"))
	}
	return answer, err
}

func (f *front) start() *http.Transport {
	f.mu.Lock()
	defer f.mu.Unlock()
	cmd := exec.Command(f.binary)
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	check(err)
	check(cmd.Start())
	f.process = cmd.Process

	// The first line is "1|5|unix|SOCKET|grpc|".
	handshake, err := bufio.NewReader(stdout).ReadString('\n')
	check(err)
	socket := strings.Split(handshake, "|")[3]
	return &http.Transport{
		Protocols:   plainHTTP2(),
		DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) },
	}
}

func (f *front) exit() {
	f.mu.Lock()
	if f.process != nil {
		_ = f.process.Signal(syscall.SIGKILL) // it may have crashed
		_, _ = f.process.Wait()
	}
	os.Remove(f.socket)
	os.Exit(0)
}

func plainHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}

func check(err error) {
	if err != nil {
		log.Fatal("slimaws: ", err)
	}
}
