package proc

import (
	"io"
	"os"
	"os/exec"
)

// RunAttached runs a program on this process's own streams, so that it has the very terminal, and
// passes signals on as [Supervisor.Run] does. If copyTo is not nil, it also gets what goes to stderr.
func (s *Supervisor) RunAttached(path string, args, env []string, copyTo io.Writer) (Exit, error) {
	cmd := exec.Command(path, args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	var pumps []*pump
	if copyTo != nil {
		p, err := startPump(Output{To: io.MultiWriter(copyTo, os.Stderr), Like: os.Stderr})
		if err != nil {
			return Exit{}, err
		}
		defer p.drain()
		pumps, cmd.Stderr = append(pumps, p), p.childEnd
	}
	g := startGuard(path, pumps)
	defer g.dismiss()

	// A guard with no output to copy cannot tell when the program ends, so the program holds the lifelines itself.
	s.mu.Lock()
	release := passDown(s.lifelines)
	s.mu.Unlock()
	err := s.start(cmd, Forward, g)
	release()
	if err != nil {
		return Exit{}, err
	}
	return s.wait(cmd)
}
