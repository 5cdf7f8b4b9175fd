package relay

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"
	"time"
)

// renewer has tfmend run a second Terraform, and takes a token from the provider blocks that it configures.
type renewer struct {
	sidecar *sidecar
	// turn is held until a second Terraform has given its token, so that one refresh command runs at a time.
	turn chan struct{}
	// finished is closed when no token is needed any more: the user's Terraform has ended, or tfmend was killed.
	finished chan struct{}

	mu    sync.Mutex
	plans []*secondPlan // by ID
}

func newRenewer(s *sidecar) *renewer {
	return &renewer{sidecar: s, turn: make(chan struct{}, 1), finished: make(chan struct{})}
}

// secondPlan is one run of the second Terraform.
type secondPlan struct {
	wanted connection
	// answer is set before started is closed, and failure before ended is.
	answer         answer
	failure        string
	started, ended chan struct{}
	// decided gets the result. Until released is closed, the token is in use.
	decided  chan decision
	released chan struct{}

	mu    sync.Mutex
	heard int
	// tokens are those of the blocks that have the wanted host, with "" for one that the relay cannot use.
	tokens  map[string]bool
	unknown bool
}

type decision struct {
	token string
	err   error
}

// receive reads for as long as tfmend may write, since a full pipe would block it.
func (r *renewer) receive() {
	finish := sync.OnceFunc(func() { close(r.finished) })
	defer finish()
	for {
		var a answer
		if r.sidecar.parent.Receive(&a) != nil {
			return
		} else if a.Finished {
			finish()
			continue
		}
		r.mu.Lock()
		plan := r.plans[a.ID]
		r.mu.Unlock()
		if a.Ended {
			plan.failure = a.Error
			close(plan.ended)
		} else {
			plan.answer = a
			close(plan.started)
		}
	}
}

const (
	// storePause is the wait for Terraform to store a cluster that it has just made.
	storePause = 5 * time.Second
	// maxFailures allows for the plan that finds the pending moves, and for
	// those that find half of a local state, which Terraform rewrites in place.
	maxFailures, failurePause = 6, 200 * time.Millisecond
)

// renew returns the token that the block behind a connection is given now.
func (r *renewer) renew(ctx context.Context, c connection, early bool) (token string, release func(), err error) {
	for again, failures := false, 0; ; again = true {
		token, release, err = r.ask(ctx, c, message{Kind: wantsToken, Source: c.source, Early: early, Again: again})
		pause := storePause
		if _, failed := errors.AsType[planFailure](err); failed && failures+1 < maxFailures {
			failures, pause = failures+1, failurePause
		} else if !errors.Is(err, errUnknown) {
			return token, release, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return "", nil, err
		}
	}
}

func (r *renewer) ask(ctx context.Context, c connection, m message) (_ string, release func(), err error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return "", nil, context.Cause(ctx)
	}
	plan := &secondPlan{
		wanted: c, tokens: map[string]bool{}, decided: make(chan decision, 1),
		started: make(chan struct{}), ended: make(chan struct{}), released: make(chan struct{}),
	}
	release = sync.OnceFunc(func() { close(plan.released) })
	r.mu.Lock()
	m.ID, r.plans = len(r.plans), append(r.plans, plan)
	r.mu.Unlock()
	if m.Sockets, err = r.listen(m.ID, plan); err != nil {
		return "", nil, err
	}
	r.sidecar.send(m)

	var d decision
	select {
	case d = <-plan.decided:
	case <-plan.ended:
		d = plan.result()
	case <-r.finished:
		d.err = errors.New("the run has ended")
	case <-ctx.Done():
		d.err = context.Cause(ctx)
	}
	if d.err != nil {
		release()
	}
	return d.token, release, d.err
}

// listen opens a socket for each provider, which spares the second Terraform from starting them for their schemas.
func (r *renewer) listen(id int, plan *secondPlan) (sockets, error) {
	addresses := sockets{}
	for _, p := range r.sidecar.providers {
		s, err := listen(p, strconv.Itoa(id+1), func(ctx context.Context, p *provider, call configureCall) (configured, error) {
			select {
			case <-plan.started:
			case <-r.finished:
				return configured{}, errOnlyAsking
			}
			if p.Source != plan.wanted.source {
				return configured{call.request, plan.answer.Env}, nil
			}
			return plan.configure(ctx, call, r.finished)
		})
		if err != nil {
			return nil, err
		}
		addresses[p.Source] = s.address()
		go func() {
			<-plan.ended
			s.close()
		}()
	}
	return addresses, nil
}

var errOnlyAsking = errors.New("tfmend only wanted this provider's token")

// configure notes a block. The call does not name it, so every block of the provider is heard before a token is taken.
// All but the last get the real provider, as a later one may read its token through them.
func (p *secondPlan) configure(ctx context.Context, call configureCall, finished <-chan struct{}) (configured, error) {
	c, err := call.connection(p.wanted.source, p.answer.Env)
	same := err == nil && c.host == p.wanted.host && c.ca == p.wanted.ca
	p.mu.Lock()
	if p.heard, p.unknown = p.heard+1, p.unknown || errors.Is(err, errUnknown); same {
		p.tokens[c.token] = true
	} else if c.host == p.wanted.host {
		p.tokens[""] = true
	}
	last := p.heard == p.answer.Blocks
	if last {
		p.decided <- p.decide()
	}
	p.mu.Unlock()

	switch {
	case same && p.answer.Ephemeral:
		// Terraform closes an ephemeral resource after its last user, and that may revoke the token.
		select {
		case <-p.released:
		case <-finished:
		case <-ctx.Done():
		}
	case !last:
		return configured{call.request, p.answer.Env}, nil
	}
	return configured{}, errOnlyAsking
}

func (p *secondPlan) decide() decision {
	switch {
	case p.unknown:
		return decision{err: errUnknown}
	case len(p.tokens) > 1:
		return decision{err: errors.New("several of its blocks have that host and different tokens, " +
			"and Terraform does not tell a provider which one it is")}
	}
	for token := range p.tokens {
		if token != "" {
			return decision{token: token}
		}
	}
	return decision{err: errors.New("its provider block now gives another host or CA, or no token")}
}

// result is for a plan that has ended. It has a decision only if that came at the last moment.
func (p *secondPlan) result() decision {
	if len(p.decided) > 0 {
		return <-p.decided
	}
	return decision{err: planFailure(cmp.Or(p.failure, "Terraform did not configure the provider"))}
}

// planFailure is the error of a second Terraform that gave no token.
type planFailure string

func (f planFailure) Error() string { return string(f) }
