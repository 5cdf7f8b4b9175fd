// Package command holds tfmend's own commands, `terraform mend NAME`.
//
// Terraform has no command called mend, so none of these hides one of its own. table.go lists them with
// their flags, and both the help and the shell's completion come from that list. A command uses the same
// packages as a watched run, so `mend state` and `mend rescue` write under the same checks.
package command

import (
	"context"
	"io"
	"os"
	"time"

	"tfmend/installer"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// Setup is what the commands are given.
type Setup struct {
	// Version is tfmend's own.
	Version   string
	Dir       config.Dir
	Env       config.Env
	Report    *report.Reporter
	Installer installer.Config
	Scratch   *state.Scratch
	// Skip is TFMEND_SKIP, and BadSettings is what is wrong with the other settings.
	Skip        string
	BadSettings []error
	// Refresher holds the refresh command, which must not be run if Observe is set.
	Refresher credentials.Refresher
	Observe   bool
	// Connect takes over this process's signals, and returns a client for the Terraform that find returns.
	Connect func(find func(context.Context) (installer.Terraform, error)) *tfcli.Client
	// RenewExpiredKeys gives a client new AWS keys for an s3 backend, if it needs them and there is a refresh command.
	RenewExpiredKeys func(*tfcli.Client)
	// Exec runs a program with its AWS keys kept alive. The program's exit code becomes tfmend's.
	Exec func(program string, args []string) error
}

// arguments is what follows a command's name.
type arguments struct {
	// operand is the last of the operands.
	operand      string
	operands     []string
	json, dryRun bool
	refresh      bool
	autoApprove  bool
	lockTimeout  time.Duration
}

// print prints one piece of a command's data, as JSON or as lines for people.
func (s Setup) print(args arguments, data any, lines ...string) error {
	if args.json {
		return s.Report.PrintJSON(data)
	}
	return s.Report.Print(lines...)
}

// open returns the file that an operand names, or standard input for "-".
func (s Setup) open(name string) (io.ReadCloser, error) {
	if name == "-" {
		return io.NopCloser(os.Stdin), nil
	}
	return os.Open(s.Dir.Path(name))
}
