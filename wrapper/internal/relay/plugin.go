package relay

import (
	"bufio"
	"bytes"
	"cmp"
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
	// running is locked for reading by each process, until its last words are passed on.
	running sync.RWMutex
}

// plugin is one process of a provider.
type plugin struct {
	protocol int
	conn     *http.ClientConn
	kill     context.CancelFunc
}

// start verifies the package and starts the shared process, which tells the protocol version.
func (p *provider) start(ctx context.Context, env config.Env) (err error) {
	if err = verify(p.Package); err == nil {
		p.shared, err = p.launch(ctx, env)
	}
	return err
}

// wait is for when the context of every process is done, so that none can start.
func (p *provider) wait() {
	p.running.Lock()
	defer p.running.Unlock()
}

const (
	// magicCookie tells a provider that Terraform is starting it. It is public.
	magicCookie = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2"
	// startTimeout is Terraform's own.
	startTimeout = time.Minute
)

// launch starts a process, and connects to it. It is killed when ctx is done, as a provider has nothing to save.
func (p *provider) launch(ctx context.Context, env config.Env) (*plugin, error) {
	started := &plugin{}
	ctx, started.kill = context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, p.Executable)
	cmd.Dir, cmd.Stdin, cmd.WaitDelay = p.root, os.Stdin, time.Second
	cmd.Env = env.With("TF_PLUGIN_MAGIC_COOKIE="+magicCookie, "PLUGIN_PROTOCOL_VERSIONS=5,6",
		"PLUGIN_UNIX_SOCKET_DIR="+p.dir)
	stdout, stdoutEnd := io.Pipe()
	stderr, stderrEnd := io.Pipe()
	cmd.Stdout, cmd.Stderr = stdoutEnd, stderrEnd
	p.running.RLock()
	go func() {
		// A process that ends later leaves a call unanswered, which tells Terraform.
		_, _ = stdoutEnd.CloseWithError(cmd.Run()), stderrEnd.Close()
	}()
	go func() {
		defer p.running.RUnlock()
		p.readStderr(stderr)
	}()

	limit := time.AfterFunc(startTimeout, started.kill)
	handshake, failure := bufio.NewReader(stdout).ReadString('\n')
	limit.Stop()
	go func() { _, _ = io.Copy(io.Discard, stdout) }()
	if err := cmp.Or(failure, started.connect(handshake)); err != nil {
		started.kill()
		return nil, fmt.Errorf("the provider did not start: %w", err)
	}
	go p.readStdio(started)
	return started, nil
}

// connect takes a handshake such as "1|5|unix|PATH|grpc|". A provider that
// was given no client certificate speaks HTTP/2 without TLS.
func (pl *plugin) connect(handshake string) (err error) {
	fields := strings.Split(strings.TrimSpace(handshake), "|")
	if len(fields) < 5 || fields[2] != "unix" || fields[4] != "grpc" {
		return errors.New("it printed no handshake")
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
