// Package relay renews the token of a running kubernetes, helm or kubectl provider.
//
// A provider is given its token once, when Terraform configures it, and an EKS token lasts 15 minutes.
// But an API server that answers 401 has not acted on the request, so sending that request again with
// a new token is exact. The relay does that underneath the provider, which never sees the refusal:
//
//	Terraform --gRPC--> socket --gRPC--> provider --HTTPS--> proxy --HTTPS--> API server
//
// tfmend starts the provider itself and names its own socket in TF_REATTACH_PROVIDERS. Every call passes
// through untouched but the one that configures the provider, in which proxy_url and cluster_ca_certificate
// are pointed at the proxy. On a 401 the proxy holds the request and asks for a new token.
//
// That token comes from a second Terraform, which runs a targeted refresh-only plan. Its provider is
// tfmend again, which only notes the token that the same provider block is given. So a token may be
// any expression, and tfmend evaluates none.
//
// The work is split between two processes:
//
//   - tfmend decides which providers to relay (packages.go), runs the second Terraform (plan.go), and
//     speaks to the user (this file, logs.go).
//   - A sidecar, which outlives a killed tfmend, runs the providers (plugin.go), serves Terraform
//     (socket.go, configure.go) and the providers (proxy.go, token.go), and picks the new token (renew.go).
//     The tokens that providers are given never leave it.
package relay

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/report"
)

// Options is what a relay is started with.
type Options struct {
	Planner
	Packages []Package
	// OnlyWorking keeps it from renewing a token that has never been accepted.
	OnlyWorking bool
	Report      *report.Reporter
}

// Relay serves one run of Terraform.
type Relay struct {
	// Env is the environment for that run.
	Env config.Env

	report   *report.Reporter
	sidecar  *proc.Sidecar
	planning planning
	logs     *providerLog
	result   Result
	// work has the reader of the sidecar's messages, and the second Terraforms, which stopPlans interrupts.
	work      sync.WaitGroup
	stopPlans context.CancelFunc
}

// Result is what a relay did.
type Result struct {
	// Renewed is set if it renewed a token.
	Renewed bool
	// Refused has the source address of each provider that was not spared a refusal of its token.
	Refused []string
}

// Start starts the providers. Call [Relay.Close] once Terraform has ended.
func Start(o Options) (*Relay, error) {
	tf := o.Terraform
	sidecar, err := tf.Supervisor.StartSidecar(sidecarName)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &Relay{report: o.Report, sidecar: sidecar, logs: newProviderLog(tf.Env, o.Report), stopPlans: stop}
	r.planning = planning{Planner: o.Planner, sidecar: sidecar.Link}
	_ = sidecar.Send(setup{tf.Dir.Root, tf.Env, o.Packages, r.logs != nil, o.OnlyWorking}) // or it has ended
	started := r.receive(ctx)
	r.work.Go(func() { r.receive(ctx) })
	if r.Env, err = attach(tf.Env, started.Sockets); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// receive deals with the sidecar's messages until it has ended, or sends the one that says it is ready.
func (r *Relay) receive(ctx context.Context) message {
	for {
		var m message
		if r.sidecar.Receive(&m) != nil || m.Kind == ready {
			return m
		}
		switch m.Kind {
		case wantsToken:
			r.work.Go(func() { r.planning.run(ctx, m) })
		case renewed:
			r.result.Renewed = true
			r.announce(report.Notice, "renewed", m.Text)
		case notRenewed:
			r.announce(report.Warning, "explained", m.Text)
		case refusalPassed:
			if !slices.Contains(r.result.Refused, m.Source) {
				r.result.Refused = append(r.result.Refused, m.Source)
			}
		case noted:
			r.report.Log.Info(m.Text, zap.String("provider", m.Source))
		case logged:
			r.logs.write(m.Source, m.Text)
		case crashed:
			fmt.Fprintf(r.report.Console.Stderr(), "\nStack trace from the %s plugin:\n\n%s\n", m.Source, m.Text)
		}
	}
}

func (r *Relay) announce(level report.Level, action, text string) {
	text += " (" + rules.TokenRelay + ")"
	r.report.Emit(report.Event{Level: level, Rule: rules.TokenRelay, Action: action, Text: text})
}

// planGrace is how long a second Terraform gets to end by itself, and so to close its ephemeral resources.
const planGrace = 5 * time.Second

// Close ends the providers and any second Terraform.
func (r *Relay) Close() Result {
	defer r.stopPlans()
	defer time.AfterFunc(planGrace, r.stopPlans).Stop()
	r.sidecar.Stop()
	r.work.Wait()
	r.logs.close()
	return r.result
}
