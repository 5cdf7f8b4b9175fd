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
	"errors"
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

	options  Options
	planning planning
	sidecar  *proc.Sidecar
	dir      string
	logs     *providerLog
	result   Result
	// received is closed once the sidecar's last message is dealt with.
	received chan struct{}

	// plans are the second Terraforms, which are interrupted by stopPlans. None starts once closing is set.
	mu        sync.Mutex
	closing   bool
	plans     sync.WaitGroup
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
	r := &Relay{options: o, sidecar: sidecar, logs: newProviderLog(tf.Env, o.Report), received: make(chan struct{})}
	r.planning.Planner = o.Planner
	ctx, stop := context.WithCancel(context.Background())
	r.stopPlans = stop
	started := make(chan message, 1)
	go r.receive(ctx, started)
	_ = sidecar.Send(setup{tf.Dir.Root, tf.Env, o.Packages, r.logs != nil, o.OnlyWorking}) // or it has ended
	m := <-started
	if r.dir, err = m.Text, errors.New("no provider could be started"); len(m.Sockets) > 0 {
		r.Env, err = r.attach(tf.Env, m.Sockets)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Relay) receive(ctx context.Context, started chan<- message) {
	defer close(r.received)
	defer close(started)
	for {
		var m message
		if r.sidecar.Receive(&m) != nil {
			return
		}
		switch m.Kind {
		case ready:
			started <- m
		case wantsToken:
			r.mu.Lock()
			if !r.closing {
				r.plans.Go(func() { r.plan(ctx, m) })
			}
			r.mu.Unlock()
		case renewed:
			r.result.Renewed = true
			text := "the cluster refused the token of provider %q; renewed it and sent the request again"
			if m.Early {
				text = "the token of provider %q was about to expire; renewed it"
			}
			r.announce(report.Notice, "renewed", text, typeOf(m.Source))
		case notRenewed:
			r.announce(report.Warning, "explained",
				"cannot renew the token of provider %q, which the cluster refused: %s", typeOf(m.Source), m.Text)
		case refusalPassed:
			if !slices.Contains(r.result.Refused, m.Source) {
				r.result.Refused = append(r.result.Refused, m.Source)
			}
		case noted:
			r.options.Report.Log.Info(m.Text, zap.String("provider", m.Source))
		case logged:
			r.logs.write(m.Source, m.Text)
		case crashed:
			fmt.Fprintf(r.options.Report.Console.Stderr(), "\nStack trace from the %s plugin:\n\n%s\n", m.Source, m.Text)
		}
	}
}

func (r *Relay) announce(level report.Level, action, format string, args ...any) {
	text := fmt.Sprintf(format, args...) + " (" + rules.TokenRelay + ")"
	r.options.Report.Emit(report.Event{Level: level, Rule: rules.TokenRelay, Action: action, Text: text})
}

func (r *Relay) isClosing() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closing
}

// planGrace is how long a second Terraform gets to end by itself, and so to close its ephemeral resources.
const planGrace = 5 * time.Second

// Close ends the providers and any second Terraform.
func (r *Relay) Close() Result {
	r.mu.Lock()
	r.closing = true
	r.mu.Unlock()
	_ = r.sidecar.Send(answer{Finished: true}) // or it has ended
	defer r.stopPlans()
	defer time.AfterFunc(planGrace, r.stopPlans).Stop()
	r.plans.Wait()
	r.sidecar.Stop()
	<-r.received
	r.logs.close()
	return r.result
}
