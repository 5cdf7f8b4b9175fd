//go:build unix

package proc

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
)

func script(text string, stdout io.Writer, policy Policy) Command {
	return Command{Path: "/bin/sh", Args: []string{"-c", text}, Stdout: Output{To: stdout}, OnInterrupt: policy}
}

// supervisor leaves the test process's own signals alone.
func supervisor() *Supervisor {
	s := &Supervisor{}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

type onWrite func()

func (f onWrite) Write(data []byte) (int, error) {
	f()
	return len(data), nil
}

func TestInterruptEndsARunningCommandByItsPolicy(t *testing.T) {
	for policy, want := range map[Policy]syscall.Signal{Forward: syscall.SIGINT, Finish: syscall.SIGINT, Kill: syscall.SIGKILL} {
		s := supervisor()
		exit, err := s.Run(script("echo ready; exec sleep 600", onWrite(s.Interrupt), policy))
		if err != nil || exit != (Exit{128 + int(want), want}) {
			t.Errorf("policy %d: got %+v, %v; want death by %v", policy, exit, err, want)
		}
	}
}

func TestOnlyFinishStartsAfterAnInterrupt(t *testing.T) {
	s := supervisor()
	s.Interrupt()
	for policy, want := range map[Policy]error{Forward: ErrInterrupted, Kill: ErrInterrupted, Finish: nil} {
		var out strings.Builder
		if _, err := s.Run(script("echo ran", &out, policy)); !errors.Is(err, want) || (out.Len() > 0) != (want == nil) {
			t.Errorf("policy %d: got %q, %v; want error %v", policy, out.String(), err, want)
		}
	}
}

func TestRunDoesNotWaitForABackgroundProcess(t *testing.T) {
	// The background process holds the output open until its input ends.
	stdin, release, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	defer release.Close()
	var out strings.Builder
	c := script("exec 3<&0; read line <&3 & echo done; exit 3", &out, Forward)
	c.Stdin = stdin
	if exit, err := supervisor().Run(c); err != nil || exit.Code != 3 || out.String() != "done\n" {
		t.Errorf("got %+v, %v, %q", exit, err, out.String())
	}
}

func TestShellHidesItsScriptAndEndsItsChildren(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cmd := Shell(ctx, "sleep 600 & echo secret; wait", false)
	if strings.Contains(strings.Join(cmd.Args, " "), "secret") {
		t.Errorf("the script is in the arguments %q", cmd.Args)
	}
	stdout, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(stdout)
	if !lines.Scan() || lines.Text() != "secret" {
		t.Fatalf("the script printed %q", lines.Text())
	}
	cancel()
	// The output ends only when the sleep, which shares it, has too.
	if lines.Scan() || cmd.Wait() == nil {
		t.Error("the script was not killed")
	}
}
