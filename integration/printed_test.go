//go:build unix

package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// runAsPrinted gives a shell a command that tfmend printed, with tfmend as its terraform.
func (s scenario) runAsPrinted(command string) harness.Result {
	s.t.Helper()
	bin := s.t.TempDir()
	for name, path := range map[string]string{"terraform": harness.Tfmend(s.t), "helm": harness.Path(s.t, stack.HelmCLI)} {
		if err := os.Symlink(path, filepath.Join(bin, name)); err != nil {
			s.t.Fatal(err)
		}
	}
	cmd := s.Command("/bin/sh", "-ec", command)
	cmd.Env = append(cmd.Env, "PATH="+bin+":"+s.Getenv("PATH"))
	return s.Run(cmd)
}

// listedCommands returns the commands that stand on message lines of their own.
func listedCommands(r harness.Result) []string {
	var commands []string
	for line := range strings.SplitSeq(r.Messages(), "\n") {
		if command, listed := strings.CutPrefix(line, "tfmend:   terraform "); listed {
			commands = append(commands, "terraform "+command)
		}
	}
	return commands
}

// quotedCommand returns the first command in backquotes that starts so, or "false".
func quotedCommand(r harness.Result, start string) string {
	if m := regexp.MustCompile("`(" + start + "[^`]*)`").FindStringSubmatch(r.Messages()); m != nil {
		return m[1]
	}
	return "false"
}

// pausedStep is a resource whose creation prints "paused" and waits for the file NAME.go.
func pausedStep(name string) string {
	return strings.ReplaceAll(`
resource "terraform_data" "NAME" {
  provisioner "local-exec" {
    command = "echo >>NAME.runs; printf 'pause%s\n' d; until [ -e NAME.go ]; do sleep 0.05; done"
  }
}
`, "NAME", name)
}

// offeredCommand returns the command that a stop offers for the purpose that starts so.
func (s scenario) offeredCommand(stop harness.Result, purpose string) string {
	s.t.Helper()
	m := regexp.MustCompile(`(?m)^tfmend: +` + purpose + `[^:\n]*: +(.*)$`).FindStringSubmatch(stop.Messages())
	if m == nil {
		s.t.Fatalf("want a command after %q\n%s", purpose, stop)
	}
	return m[1]
}

// follow runs the commands that a stop offers for these purposes, and approves their plans.
func (s scenario) follow(stop harness.Result, purposes ...string) {
	s.t.Helper()
	for _, purpose := range purposes {
		s.runAsPrinted("echo yes | " + s.offeredCommand(stop, purpose)).WantCode(0)
	}
}

// keepTainted runs each untaint that a stop offers.
func (s scenario) keepTainted(stop harness.Result) {
	s.t.Helper()
	for _, command := range regexp.MustCompile(`terraform untaint .*`).FindAllString(stop.Messages(), -1) {
		s.runAsPrinted(command).WantCode(0)
	}
}
