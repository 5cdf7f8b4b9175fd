package relay

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"tfmend/wrapper/internal/proc"
)

// renewer has tfmend run a second Terraform, and takes a token from the provider blocks that it configures.
type renewer struct {
	parent *proc.Link
	// life is the sidecar's. A second Terraform is given all its providers, so that it starts none for a schema.
	life      context.Context
	dir       string
	providers []*provider

	// turn is held until a second Terraform has given its token, so that one refresh command runs at a time.
	turn chan struct{}
	// needed is done when no token is needed any more: the user's Terraform has ended, or tfmend was killed.
	needed context.Context
	// plans has each *secondPlan by the directory of its sockets.
	plans sync.Map
}

// start reads tfmend's answers for as long as it sends any.
func (r *renewer) start() {
	needed, finish := context.WithCancel(r.life)
	r.needed, r.turn = needed, make(chan struct{}, 1)
	go func() {
		defer finish()
		for a := (answer{}); r.parent.Receive(&a) == nil; a = (answer{}) {
			plan, _ := r.plans.Load(a.Dir)
			plan.(*secondPlan).hear(a)
		}
	}()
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
	life, closeSockets := context.WithCancel(r.life)
	inUse, release := context.WithCancel(r.needed)
	plan := newSecondPlan(c, inUse.Done(), closeSockets)
	if m.Sockets, err = listen(life, r.dir, r.providers, plan.configure); err == nil && inUse.Err() == nil {
		r.plans.Store(m.Sockets.Dir, plan)
		err = r.parent.Send(m)
	}

	d := decision{err: err}
	if err == nil {
		select {
		case d = <-plan.decided:
		case <-inUse.Done():
			d.err = errors.New("the run has ended")
		case <-ctx.Done():
			d.err = context.Cause(ctx)
		}
	}
	if d.err != nil {
		release()
	}
	return d.token, release, d.err
}

// secondPlan is one run of the second Terraform.
type secondPlan struct {
	wanted connection
	// answer is set before started is closed.
	answer  answer
	started chan struct{}
	// decided gets the token or the reason against it, and then the plan's end. The first of them counts.
	decided chan decision
	// Until released is closed, the token is in use.
	released     <-chan struct{}
	closeSockets func()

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

func newSecondPlan(wanted connection, released <-chan struct{}, closeSockets func()) *secondPlan {
	return &secondPlan{
		wanted: wanted, released: released, closeSockets: closeSockets,
		started: make(chan struct{}), decided: make(chan decision, 2), tokens: map[string]bool{},
	}
}

func (p *secondPlan) hear(a answer) {
	if a.Ended {
		p.decided <- decision{err: planFailure(cmp.Or(a.Error, "Terraform did not configure the provider"))}
		p.closeSockets()
	} else {
		p.answer = a
		close(p.started)
	}
}

var errOnlyAsking = errors.New("tfmend only wanted this provider's token")

// configure notes a block. The call does not name it, so every block of the provider is heard before a token is taken.
// All but the last get the real provider, as a later one may read its token through them.
func (p *secondPlan) configure(ctx context.Context, of *provider, call configureCall) (configured, error) {
	<-p.started
	if of.Source != p.wanted.source {
		return configured{call.request, p.answer.Env}, nil
	}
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

// planFailure is the error of a second Terraform that gave no token.
type planFailure string

func (f planFailure) Error() string { return string(f) }
