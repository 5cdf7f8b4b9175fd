package watch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"

	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/state"
)

// A CI job is more than its apply. The keys in its environment stay expired after tfmend has recovered
// one command, so the commands that follow need new ones too.

// maxBackendError is far more than a backend says as it refuses a command.
const maxBackendError = 1 << 20

// fullName is a command's name with its subcommand, as in "state list".
func fullName(c config.Command) string {
	if (c.Name == "state" || c.Name == "workspace") && len(c.Rest) > 0 {
		return c.Name + " " + c.Rest[0]
	}
	return c.Name
}

func readsState(c config.Command) bool {
	return slices.Contains([]string{"output", "show", "state list", "state show", "state pull", "workspace list"},
		fullName(c))
}

func writesState(c config.Command) bool {
	return slices.Contains([]string{
		"taint", "untaint", "force-unlock", "state mv", "state rm", "state push", "state replace-provider",
		"workspace new", "workspace select", "workspace delete",
	}, fullName(c))
}

// MayRenewFor reports whether a refresh command could help a command that is not watched.
func MayRenewFor(c config.Command, dir config.Dir, env config.Env) bool {
	if c.Help || !readsState(c) && !writesState(c) {
		return false
	}
	location, err := state.Locate(dir.Root, dir.Data, state.Workspace(dir.Data, env.Get("TF_WORKSPACE")), "")
	return err == nil && (location.Backend == "s3" || readsState(c) && location.Path == "")
}

// RunWithRenewal runs a command for which [MayRenewFor] holds. One that only reads is run once more after an
// expiry. One that writes is never run twice, so its AWS keys are checked first. The result has
// an outcome only if there was an expiry.
func RunWithRenewal(job *Job) (Result, error) {
	leaveOuterServer(job)
	if writesState(job.Command) {
		renewed, err := RenewExpiredKeys(job)
		if err != nil {
			return Result{Outcome: Stopped}, fmt.Errorf("not running %s: %w", fullName(job.Command), err)
		}
		exit, err := runAttached(job, nil)
		if !renewed {
			return Result{Exit: exit}, err
		}
		return resultOf(exit, Recovered), err
	}

	stderr := &proc.Capped{Limit: maxBackendError}
	exit, err := runAttached(job, stderr)
	rule := expiryRule(job.Rules.Set, stderr.Kept.Bytes())
	if exit.Code != 1 || rule == "" || job.Retries == 0 || job.Terraform.Supervisor.Interrupted() {
		return Result{Exit: exit}, err
	}
	job.session = credentials.NewSession(job.Refresher, examine(job), job.Terraform.Env)
	switch renewed, err := renewFor(job, rule, ", and then "+fullName(job.Command)+" again"); {
	case err != nil:
		return Result{Outcome: Stopped}, fmt.Errorf("not retrying: %w", err)
	case !renewed:
		return Result{exit, Stopped}, nil
	}
	exit, err = runAttached(job, nil)
	return resultOf(exit, Recovered), err
}

// resultOf gives a command this outcome if it has succeeded.
func resultOf(exit proc.Exit, success Outcome) Result {
	if exit.Code != 0 {
		return Result{exit, Failed}
	}
	return Result{exit, success}
}

// runAttached runs the command on the user's own streams, and copies its stderr to a writer that is not nil.
func runAttached(job *Job, stderr io.Writer) (proc.Exit, error) {
	tf := job.Terraform
	binary, err := tf.Binary()
	if err != nil {
		return proc.Exit{}, err
	}
	return tf.Supervisor.RunAttached(binary.Path, job.Command.Args, tf.Env.With(binary.Env...), stderr)
}

// expiryRule names the rule that takes a command's errors for an expiry, or is "".
func expiryRule(set rules.Set, stderr []byte) string {
	errs, _ := output.ReadErrors(bytes.NewReader(stderr)) // a buffer cannot fail
	if len(errs) == 0 {
		// The state and workspace commands print some errors bare.
		summary, detail, _ := strings.Cut(strings.TrimSpace(output.Uncoloured(stderr)), "\n")
		errs = []rules.Diagnostic{{Summary: summary, Detail: detail}}
	}
	verdicts := set.ClassifyAll(errs)
	if slices.ContainsFunc(verdicts, func(v rules.Verdict) bool { return !v.Retry || !v.Asks(rules.Renewal) }) {
		return ""
	}
	return verdicts[0].Rule
}

// RenewExpiredKeys gives the job's Terraform new AWS keys if its own have expired, and reports whether it did.
func RenewExpiredKeys(job *Job) (bool, error) {
	job.session = credentials.NewSession(job.Refresher, examine(job), job.Terraform.Env)
	if !job.Rules.On(rules.CredentialExpiry) || !job.session.AWSKeysExpired(job.Terraform.Supervisor.Context()) {
		return false, nil
	}
	return renewFor(job, rules.CredentialExpiry, " first")
}

// renewFor announces the refresh command and runs it. It returns false under TFMEND_OBSERVE.
func renewFor(job *Job, rule, when string) (bool, error) {
	if job.Observe {
		job.would(rule, "run TFMEND_REFRESH_COMMAND"+when)
		return false, nil
	}
	job.Report.Emit(report.Event{
		Rule: rule, Action: "renewed", Text: rules.Named(rule).Cause + "; running TFMEND_REFRESH_COMMAND" + when,
	})
	err := job.refresh(job.Terraform.Supervisor.Context())
	return err == nil, err
}

// Exec runs any program with its AWS keys kept alive, for `terraform mend exec`. It needs no Terraform,
// rules or state of the job.
func Exec(job *Job, program string, args []string) (Result, error) {
	path, err := exec.LookPath(program)
	switch {
	case err != nil:
		job.Report.Fail("cannot run %s: %v", program, errors.Unwrap(err))
		return Result{proc.Exit{Code: notFound}, Failed}, nil
	case !job.canRenew():
		return Result{}, errors.New("`mend exec` keeps AWS keys alive with TFMEND_REFRESH_COMMAND, which is not set")
	case job.Observe && !job.Refresher.Off:
		job.Report.Announce("would keep the AWS keys alive with TFMEND_REFRESH_COMMAND")
	}
	// What the program runs cannot be known.
	stop := startKeepAlive(job, credentials.Always, credentials.Configuration{AWS: true})
	defer stop()
	exit, err := job.Terraform.Supervisor.RunAttached(path, args, job.Terraform.Env, nil)
	return resultOf(exit, Healthy), err
}

// notFound is the exit code with which a shell says that there is no such program.
const notFound = 127
