//go:build unix

package stack

import (
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// lifelines holds the pipes that watchers wait on. The kernel closes them
// however this process ends, which no deferred call can promise; the garbage
// collector must not close them first.
var lifelines struct {
	sync.Mutex
	pipes []io.Closer
}

// watch starts a shell script whose standard input ends when this process does.
func watch(script string, output io.Writer, args ...string) (*exec.Cmd, error) {
	cmd := exec.Command("/bin/sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Stdout, cmd.Stderr = output, output
	// Its own group keeps Ctrl-C from ending the script before it has cleaned up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	lifelines.Lock()
	defer lifelines.Unlock()
	lifelines.pipes = append(lifelines.pipes, pipe)
	return cmd, cmd.Start()
}

// TempDir makes a directory that is removed after this process has ended.
func TempDir() (string, error) {
	dir, err := os.MkdirTemp("", "tfmend-")
	if err != nil {
		return "", err
	}
	// The pause lets the servers that write there die first.
	_, err = watch(`read _; sleep 1; rm -rf "$1"`, nil, dir)
	return dir, err
}

// serve starts a server that is killed when this process ends. If the server
// ends first, its log is sent on died.
func serve(program Program, logPath string, died chan<- string, args ...string) error {
	path, err := program.Path()
	if err != nil {
		return err
	}
	return serveCommand(program.Name(), logPath, died, append([]string{path}, args...))
}

// serveCommand is serve for any command line.
func serveCommand(name, logPath string, died chan<- string, command []string) error {
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	const script = `exec 3<&0; (read _ <&3; kill -s KILL 0) & exec "$@" 3<&- </dev/null`
	cmd, err := watch(script, log, command...)
	if err != nil {
		return err
	}
	go func() {
		_ = cmd.Wait() // the log says more than the exit status
		text, _ := os.ReadFile(logPath)
		died <- name + " stopped:\n" + string(text)
	}()
	return nil
}
