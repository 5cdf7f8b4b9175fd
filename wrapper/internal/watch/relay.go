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
	"tfmend/wrapper/internal/relay"
	"tfmend/wrapper/internal/trace"
)

// ServeRelay does the token relay's work and returns true if this process was started
// for that. Any other process leaves the relay of the tfmend whose provisioner runs it.
func ServeRelay() bool {
	relay.Detach()
	return relay.Serve()
}

// relayServes reports whether the command is one that the token relay serves.
func relayServes(job *Job) bool {
	// The variables of an encrypted plan cannot be given to a second Terraform.
	return job.Rules.On(rules.TokenRelay) && (job.Command.Applies() || job.Command.Name == "refresh") &&
		!job.Store.Hosted() && job.PlanErr == nil
}

// relayPackages returns the providers to relay, and logs why it leaves out any other.
func relayPackages(job *Job, l launch) (packages []relay.Package) {
	if !relayServes(job) {
		return nil
	}
	tf := job.Terraform
	var config *trace.Config
	for _, lock := range relay.Locked(tf.Dir) {
		var pkg relay.Package
		var err error
		if config == nil {
			config, err = job.inputs.Config(l.Plan)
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

// startRelay returns nil if Terraform is to run without the relay. refused is set if
// an earlier attempt's relay had to pass a refusal on.
func startRelay(job *Job, l *launch, packages []relay.Package, refused bool) *relay.Relay {
	if len(packages) == 0 || job.Observe {
		return nil
	}
	read := func() (*tfstate.State, error) {
		snap, err := job.Store.Read()
		if err != nil {
			return nil, err
		}
		return snap.State, nil
	}
	if l.Before == nil && job.Command.Name == "refresh" {
		l.Before, _ = read() // to put a release back from; Terraform reports a state that cannot be read
	}
	planner := relay.Planner{
		Terraform: *job.Terraform, Flags: job.Command.Flags, Inputs: job.inputs, Plan: l.Plan,
		Printed: job.printed, State: read,
	}
	planner.Terraform.Env = l.Call.Env
	if job.canRenew() {
		planner.Refresh = job.session.RenewUnseen
	}
	running, err := relay.Start(relay.Options{
		Planner: planner, Packages: packages, OnlyWorking: refused, Report: job.Report,
	})
	if err != nil {
		job.Report.Log.Info("no token relay: " + err.Error())
	}
	return running
}

// namesExpiry reports whether one of the errors is an expiry at a resource of this provider.
func namesExpiry(set rules.Set, source string, errs []rules.Diagnostic) bool {
	return slices.ContainsFunc(errs, func(d rules.Diagnostic) bool {
		return strings.HasPrefix(addr.Type(d.Address), path.Base(source)+"_") &&
			set.Classify(d).Rule == rules.CredentialExpiry
	})
}

// observeRelay says where the relay would have helped.
func observeRelay(job *Job, packages []relay.Package, errs []rules.Diagnostic) {
	for _, pkg := range packages {
		if namesExpiry(job.Rules.Set, pkg.Source, errs) {
			job.Report.Console.Release(false)
			job.would(rules.TokenRelay,
				fmt.Sprintf("have renewed the token of provider %q during the run", path.Base(pkg.Source)))
		}
	}
}
