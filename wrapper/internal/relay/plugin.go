package relay

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"tfmend/wrapper/internal/config"
)

// provider starts the processes of one provider.
type provider struct {
	Package
	// root is their working directory, and dir is for their sockets.
	root, dir string
	logs      bool
	send      func(message)

	// shared is never configured. It serves the calls that need no configuration, such as for the schema.
	shared *plugin

	mu      sync.Mutex
	started []*plugin
	stopped bool
}

// plugin is one process of a provider.
type plugin struct {
	protocol int
	conn     *http.ClientConn
	process  *os.Process
	ended    chan struct{}
}

// start verifies the package and starts the shared process, which tells the protocol version.
func (p *provider) start(env config.Env) (err error) {
	if err = p.verify(); err == nil {
		p.shared, err = p.launch(env)
	}
	return err
}

const (
	// magicCookie tells a provider that Terraform is starting it. It is public.
	magicCookie = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2"
	// startTimeout is Terraform's own.
	startTimeout = time.Minute
)

// launch starts a process, and connects to it.
func (p *provider) launch(env config.Env) (*plugin, error) {
	cmd := exec.Command(p.Executable)
	cmd.Dir, cmd.Stdin, cmd.WaitDelay = p.root, os.Stdin, time.Second
	cmd.Env = env.With("TF_PLUGIN_MAGIC_COOKIE="+magicCookie, "PLUGIN_PROTOCOL_VERSIONS=5,6",
		"PLUGIN_UNIX_SOCKET_DIR="+p.dir)
	stdout, stdoutEnd := io.Pipe()
	stderr, stderrEnd := io.Pipe()
	cmd.Stdout, cmd.Stderr = stdoutEnd, stderrEnd
	started := &plugin{ended: make(chan struct{})}
	if err := p.track(cmd, started); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // a call that it leaves unanswered tells Terraform
		_, _ = stdoutEnd.Close(), stderrEnd.Close()
	}()
	go func() {
		defer close(started.ended)
		p.readStderr(stderr)
	}()

	limit := time.AfterFunc(startTimeout, started.kill)
	handshake, _ := bufio.NewReader(stdout).ReadString('\n') // a short one fails below
	limit.Stop()
	go func() { _, _ = io.Copy(io.Discard, stdout) }()
	if err := started.connect(handshake); err != nil {
		started.kill()
		return nil, err
	}
	go p.readStdio(started)
	return started, nil
}

func (p *provider) track(cmd *exec.Cmd, started *plugin) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return errors.New("the run has ended")
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	started.process, p.started = cmd.Process, append(p.started, started)
	return nil
}

// connect takes a handshake such as "1|5|unix|PATH|grpc|". A provider that
// was given no client certificate speaks HTTP/2 without TLS.
func (pl *plugin) connect(handshake string) (err error) {
	fields := strings.Split(strings.TrimSpace(handshake), "|")
	if len(fields) < 5 || fields[2] != "unix" || fields[4] != "grpc" {
		return errors.New("the provider did not start")
	}
	if pl.protocol, err = strconv.Atoi(fields[1]); err != nil {
		return err
	}
	// One connection is all that is needed, and without the file nobody else can make one.
	defer os.Remove(fields[3])
	transport := &http.Transport{
		Protocols: plainHTTP2(), DisableCompression: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", fields[3])
		},
	}
	pl.conn, err = transport.NewClientConn(context.Background(), "http", "plugin:80")
	return err
}

func plainHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}

// call makes a call of tfmend's own, with an empty request.
func (pl *plugin) call(ctx context.Context, method string) (io.ReadCloser, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://plugin"+method, bytes.NewReader(frame(nil)))
	if err != nil {
		return nil, err
	}
	r.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	reply, err := pl.conn.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	return reply.Body, nil
}

func (pl *plugin) kill() { _ = pl.process.Kill() } // it may have ended

// maxTrace is as many lines of a crash as Terraform prints.
const maxTrace = 100

// readStderr passes on a process's log, and the trace of its crash.
func (p *provider) readStderr(stderr io.Reader) {
	var trace []string
	for lines := bufio.NewReader(stderr); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			break
		}
		begins := strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
		if (begins || trace != nil) && len(trace) < maxTrace {
			trace = append(trace, line)
		}
		p.log(line)
	}
	if trace != nil {
		p.send(message{Kind: crashed, Source: filepath.Base(p.Executable), Text: strings.Join(trace, "")})
	}
}

// readStdio reads what a process prints once it serves. That comes over gRPC, and blocks the process if nobody takes it.
func (p *provider) readStdio(pl *plugin) {
	stream, err := pl.call(context.Background(), "/plugin.GRPCStdio/StreamStdio")
	if err != nil {
		return
	}
	defer stream.Close()
	for {
		const dataField = 2
		printed, err := readFrame(stream)
		if err != nil {
			return
		}
		p.log(fmt.Sprintf("[WARN] unexpected data: %q", field(printed, dataField)))
	}
}

func (p *provider) log(line string) {
	if p.logs {
		p.send(message{Kind: logged, Source: filepath.Base(p.Executable), Text: strings.TrimRight(line, "\r\n")})
	}
}

// stop ends every process. A provider has nothing to save.
func (p *provider) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	for _, pl := range p.started {
		pl.kill()
	}
	for _, pl := range p.started {
		<-pl.ended
	}
}
