//go:build unix

package proc

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// farewell is more than the pipes hold, so it needs a reader all the way.
const farewell = 4 * pumpBuffer

// TestMain lets this program play the guard, a wrapper, and the wrapper's child.
func TestMain(m *testing.M) {
	switch {
	case ServeGuard():
	case os.Getenv("ROLE") == "wrapper":
		self, _ := os.Executable() // Run reports an empty path
		_, err := NewSupervisor().Run(Command{
			Path: self, Args: os.Args[1:], Env: []string{"ROLE=child"},
			Stdout: Output{os.Stdout, os.Stdout}, Stderr: Output{os.Stderr, os.Stderr},
		})
		fmt.Println("the wrapper outlived its child:", err)
	case os.Getenv("ROLE") == "child":
		signals := make(chan os.Signal, 8)
		signal.Notify(signals, os.Interrupt)
		patience, _ := strconv.Atoi(os.Args[1])
		for range patience {
			fmt.Println("waiting")
			<-signals
		}
		fmt.Print(strings.Repeat(".", farewell))
		fmt.Fprint(os.Stderr, "extra signals: ", len(signals))
	default:
		m.Run()
	}
}

func TestGuardTakesOverFromAKilledWrapper(t *testing.T) {
	for name, signals := range map[string][]syscall.Signal{
		"at once":            {syscall.SIGKILL},
		"after an interrupt": {syscall.SIGINT, syscall.SIGKILL},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var stderr strings.Builder
			wrapper := exec.Command(os.Args[0], strconv.Itoa(len(signals)))
			wrapper.Env, wrapper.Stderr = []string{"ROLE=wrapper"}, &stderr
			pipe, err := wrapper.StdoutPipe()
			if err = errors.Join(err, wrapper.Start()); err != nil {
				t.Fatal(err)
			}
			stdout := bufio.NewReader(pipe)
			for _, sig := range signals {
				line, err := stdout.ReadString('\n')
				if err = errors.Join(err, wrapper.Process.Signal(sig)); err != nil || line != "waiting\n" {
					t.Fatalf("read %.40q: %v", line, err)
				}
			}
			rest, err := io.ReadAll(stdout)
			_ = wrapper.Wait() // it was killed
			// Under -cover, Go's runtime adds a warning of its own.
			if err != nil || len(rest) != farewell || !strings.HasPrefix(stderr.String(), "extra signals: 0") {
				t.Errorf("got %d bytes, want %d; stderr %q; %v", len(rest), farewell, stderr.String(), err)
			}
		})
	}
}
