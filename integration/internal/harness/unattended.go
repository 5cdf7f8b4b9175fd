//go:build unix

package harness

import (
	"io"
	"os"
	"os/exec"
	"time"
)

// An Unattended is a command that a daemon started, with nothing on standard input.
type Unattended struct {
	*Process
	lifeline *os.File
}

// lifelineSlot is above every descriptor that a program sets up for a child.
const lifelineSlot = 30

// StartUnattended starts a command that can be checked for orphans.
func (p *Project) StartUnattended(cmd *exec.Cmd) Unattended {
	p.t.Helper()
	// Every descendant inherits this pipe unawares. Unlike the process table, it
	// does not count the dead that a container's first process never collects.
	lifeline, inherited, err := os.Pipe()
	check(p.t, err)
	defer inherited.Close()
	p.t.Cleanup(func() { lifeline.Close() })
	cmd.ExtraFiles = append(make([]*os.File, lifelineSlot), inherited)

	process := p.newProcess(cmd)
	cmd.Stdout, cmd.Stderr = &process.stdout, &process.stderr
	return Unattended{process.start(), lifeline}
}

// Wait returns when the command has ended, and all that it started has too.
func (u Unattended) Wait() Result {
	t := u.project.t
	t.Helper()
	result := u.Process.Wait()
	check(t, u.lifeline.SetReadDeadline(time.Now().Add(patience/3)))
	if _, err := io.ReadAll(u.lifeline); err != nil {
		t.Fatalf("the command left an orphan: %v\n%s", err, result)
	}
	return result
}
