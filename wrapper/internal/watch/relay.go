package watch

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"go.uber.org/zap"

	"tfmend/internal/addr"
	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/inputs"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/relay"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/trace"
)

// ServeRelay does the token relay's work and returns true if this process was started
// for that. Any other process leaves the relay of the tfmend whose provisioner runs it.
func ServeRelay() bool {
	relay.Detach()
	return relay.Serve()
}

// relayer runs each attempt under the token relay, where that applies.
type relayer struct {
	job     Job
	session *credentials.Session
	access  *access
	inputs  inputs.Frozen

	// renewed is set once a token was renewed, and refused once a refusal had to be passed on.
	renewed, refused bool
}

// wanted reports whether the command is one that the relay serves.
func (r *relayer) wanted() bool {
	cmd := r.job.Command
	saved, _ := r.job.SavedPlan() // the variables of an encrypted one cannot be given to a second Terraform
	return r.job.Rules.On(rules.TokenRelay) && (cmd.Applies() || cmd.Name == "refresh") && !r.job.Store.Hosted() &&
		(cmd.PlanFile() == "" || saved != nil)
}

// covers reports whether the relay will renew a provider block's token.
func (r *relayer) covers(config *trace.Config, p addr.Provider) bool {
	tf := r.job.Terraform
	return r.wanted() && relay.Handles(p.Type) && relay.Check(p, config, tf.Dir, tf.Env) == nil
}

// packages returns the providers to relay, and logs why it leaves out any other.
func (r *relayer) packages(l *launch) (packages []relay.Package) {
	tf := r.job.Terraform
	if !r.wanted() {
		return nil
	}
	var config *trace.Config
	for _, lock := range relay.Locked(tf.Dir) {
		var pkg relay.Package
		var err error
		if config == nil {
			config, err = r.inputs.Config(l.Plan)
		}
		if err == nil {
			pkg, err = relay.Find(lock, config, tf.Dir, l.Call.Env)
		}
		if err != nil {
			tf.Log.Info("no token relay: "+err.Error(), zap.String("provider", lock.Source))
			continue
		}
		packages = append(packages, pkg)
	}
	return packages
}

// show is [tfcli.Client.Show] for an attempt.
func (r *relayer) show(
	tf *tfcli.Client, l *launch, hold func(rules.Diagnostic) bool,
) (proc.Exit, *output.Transcript, error) {
	packages := r.packages(l)
	var running *relay.Relay
	if len(packages) > 0 && !r.job.Observe {
		var err error
		if running, err = r.start(*tf, l, packages); err != nil {
			tf.Log.Info("no token relay: " + err.Error())
		}
	}
	if running == nil {
		exit, said, err := tf.Show(l.Call, hold)
		if r.job.Observe {
			r.observe(packages, said.Errors)
		}
		return exit, said, err
	}

	call := l.Call
	call.Env = running.Env
	exit, said, err := tf.Show(call, hold)
	result := running.Close()
	r.renewed, r.refused = r.renewed || result.Renewed, r.refused || len(result.Refused) > 0
	// Version 3 of the helm provider takes a 401 for a missing release, and Terraform then prints no error.
	for _, source := range result.Refused {
		if !r.namesExpiry(source, said.Errors) {
			said.Errors, exit.Code = append(said.Errors, rules.TokenRefused(source)), max(exit.Code, 1)
		}
	}
	return exit, said, err
}

func (r *relayer) start(tf tfcli.Client, l *launch, packages []relay.Package) (*relay.Relay, error) {
	read := func() (*tfstate.State, error) {
		snap, err := r.job.Store.Read()
		if err != nil {
			return nil, err
		}
		return snap.State, nil
	}
	if l.Before == nil && r.job.Command.Name == "refresh" {
		l.Before, _ = read() // to put a release back from; Terraform reports a state that cannot be read
	}
	tf.Env = l.Call.Env
	planner := relay.Planner{
		Terraform: tf, Flags: r.job.Command.Flags, Inputs: r.inputs, Plan: l.Plan, Printed: r.access.renewed, State: read,
	}
	if r.job.Refresher.Command != "" {
		planner.Refresh = r.session.RenewUnseen
	}
	return relay.Start(relay.Options{Planner: planner, Packages: packages, OnlyWorking: r.refused, Report: r.job.Report})
}

// namesExpiry reports whether one of the errors is an expiry at a resource of this provider.
func (r *relayer) namesExpiry(source string, errs []rules.Diagnostic) bool {
	return slices.ContainsFunc(errs, func(d rules.Diagnostic) bool {
		return strings.HasPrefix(addr.Type(d.Address), path.Base(source)+"_") &&
			r.job.Rules.Classify(d).Rule == rules.CredentialExpiry
	})
}

// observe says where the relay would have helped.
func (r *relayer) observe(packages []relay.Package, errs []rules.Diagnostic) {
	for _, pkg := range packages {
		if r.namesExpiry(pkg.Source, errs) {
			r.job.Report.Console.Release(false)
			r.job.Report.Emit(report.Event{
				Rule: rules.TokenRelay, Action: observed,
				Text: fmt.Sprintf("would have renewed the token of provider %q during the run (%s)",
					path.Base(pkg.Source), rules.TokenRelay),
			})
		}
	}
}
