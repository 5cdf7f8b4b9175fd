package installer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-version"

	"tfmend/internal/lazy"
)

// tfmend is itself called terraform, so it must not take itself for the real one. A copy or a link is known
// by its build information, but a script has to be run. So tfmend asks for a version in a way that no one
// else does, and a tfmend behind the script says what it is.
//
// A script that is not asked, such as one in TFMEND_TERRAFORM, may still lead back. So tfmend notes in the
// environment each command that it hands to a script, and a tfmend that finds its own command there passes
// over that script. A plain counter would let the loop run several times, each with a retry of its own.
const (
	mainPackage = "tfmend"

	// probeFlag means -json to Terraform. Unlike a variable, an argument survives sudo and "env -i".
	probeFlag   = "-json=T"
	probeAnswer = "this is tfmend, not Terraform"

	callersVariable = "TFMEND_INTERNAL_TRAIL"
	// maxCallers ends a loop whose script alters the arguments on each turn. It
	// is deeper than anyone nests Terraform inside provisioners.
	maxCallers = 8
)

// AnswerProbe reports whether this process was started by another tfmend that
// is asking a script for its version. If so it has answered, and main must exit at once.
func AnswerProbe() bool {
	if !slices.Contains(os.Args, "version") || !slices.Contains(os.Args, probeFlag) {
		return false
	}
	// If the answer cannot be written, the other tfmend has gone.
	_, _ = fmt.Fprintln(os.Stdout, probeAnswer)
	return true
}

// callID identifies this very command being handed to path. A provisioner's
// terraform has other arguments or another directory; a loop has the same.
func callID(path string) string {
	dir, _ := os.Getwd()
	return digest(strings.Join(append([]string{path, dir}, os.Args[1:]...), "\x00"))
}

// noteCall returns the variable to set when running path.
func noteCall(path string) string {
	return callersVariable + "=" + strings.TrimSpace(os.Getenv(callersVariable)+" "+callID(path))
}

// cameThrough reports whether this process is the result of running path.
func cameThrough(path string) bool {
	calls := strings.Fields(os.Getenv(callersVariable))
	return len(calls) >= maxCallers || len(calls) > 0 && slices.Contains(calls, callID(path))
}

// probeTimeout allows for a virus scanner's first scan of a 130 MB binary.
const probeTimeout = 30 * time.Second

var (
	errIsSelf    = errors.New("it runs tfmend")
	errNoVersion = errors.New("it did not print a Terraform version")
)

// versionLine matches both forms of the answer, after any banner that a script prints first.
// Terraform before 0.13 ignores -json.
var versionLine = lazy.Regexp(`(?m)(?:"terraform_version":\s*"|^Terraform )([^"\s]+)`)

// askVersion runs the program at path. terraform-exec's Version is not used, as it cannot pass probeFlag.
func askVersion(ctx context.Context, path string) (*version.Version, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, probeTimeout, fmt.Errorf("it gave no version within %s", probeTimeout))
	defer cancel()
	out, err := runProbe(ctx, path)
	if bytes.Contains(out, []byte(probeAnswer)) {
		return nil, errIsSelf
	}
	for _, found := range versionLine().FindAllSubmatch(out, -1) {
		if v := parseVersion(string(found[1])); v != nil {
			return v, nil
		}
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || !exit.Exited()) {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return nil, errNoVersion
}

func runProbe(ctx context.Context, path string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, path, "version", "-json", probeFlag)
	cmd.Env = append(
		slices.DeleteFunc(os.Environ(), func(pair string) bool {
			return strings.HasPrefix(pair, "TF_CLI_ARGS") || strings.HasPrefix(pair, "TF_LOG")
		}),
		"CHECKPOINT_DISABLE=1",
		// A wrapper must not record the answer among a GitHub job's outputs.
		"GITHUB_OUTPUT="+os.DevNull,
		// A question must not make a version manager download anything.
		"TFENV_AUTO_INSTALL=false",
		"TENV_AUTO_INSTALL=false",
		"MISE_NOT_FOUND_AUTO_INSTALL=false",
		"MISE_EXEC_AUTO_INSTALL=false",
		"AQUA_DISABLE_LAZY_INSTALL=true",
	)
	var out head
	cmd.Stdout = &out
	// A script's children can hold the pipe open after it has ended.
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	return out, err
}

// head keeps the start of a stream, so that endless output costs no memory.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const limit = 64 << 10
	*h = append(*h, p[:min(len(p), limit-len(*h))]...)
	return len(p), nil
}

func digest(text string) string {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(text)) // a hash never fails
	return fmt.Sprintf("%016x", sum.Sum64())
}
