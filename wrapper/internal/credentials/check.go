package credentials

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/mattn/go-shellwords"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/proc"
)

// CheckCommand finds what it can without running the refresh command: bad syntax, and a first
// program that does not exist. Its errors quote nothing, as any word may be a secret.
func CheckCommand(ctx context.Context, r Refresher, env config.Env) error {
	// The text to examine travels in a variable, so that the shell never takes it for code.
	holds := func(script, text string) bool {
		cmd := proc.Shell(ctx, script, false)
		cmd.Dir, cmd.Env = r.Dir, env.With(cmd.Env...).With("TFMEND_TEXT="+text)
		return cmd.Run() == nil
	}
	windows := runtime.GOOS == "windows"
	if !windows && !holds(`printf '%s\n' "$TFMEND_TEXT" | /bin/sh -n`, r.Command) {
		return errors.New("TFMEND_REFRESH_COMMAND is not valid shell syntax")
	}
	found := true
	switch program := firstProgram(r.Command); {
	case program == "", windows && slices.Contains(cmdBuiltins, strings.ToLower(program)):
	case strings.Contains(program, "/") || windows:
		if strings.Contains(program, "/") && !filepath.IsAbs(program) {
			program = filepath.Join(r.Dir, program)
		}
		_, err := exec.LookPath(program)
		found = err == nil || errors.Is(err, exec.ErrDot)
	default:
		found = holds(`command -v -- "$TFMEND_TEXT"`, program) // it knows builtins and keywords too
	}
	if !found {
		return errors.New("TFMEND_REFRESH_COMMAND starts with a program that does not exist or cannot be run")
	}
	return nil
}

// cmdBuiltins are the commands of cmd.exe with which a refresh command might start.
var cmdBuiltins = []string{"call", "cd", "chdir", "copy", "echo", "for", "if", "move", "pushd", "set", "start", "type"}

// firstProgram returns the first program that a command runs, or "" if only running it would tell.
func firstProgram(command string) string {
	if runtime.GOOS == "windows" {
		command = filepath.ToSlash(command) // a backslash is no escape there
	}
	line, _, _ := strings.Cut(strings.TrimSpace(command), "\n")
	words, _ := shellwords.Parse(line) // it stops at the first operator, and gives no words for a subshell
	for _, word := range words {
		switch {
		case strings.HasPrefix(word, "PATH="), strings.ContainsAny(word, "$`~*?[(#%@"):
			return ""
		case !strings.Contains(word, "="):
			return word
		}
	}
	return ""
}
