package credentials

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// account remembers which AWS account a run began in, and checks new credentials against it.
// Only [account.began] may be called from several goroutines.
type account struct {
	sts   tokenService
	first signIn

	// answered is closed once STS has answered about the first keys, and the two fields after it are set.
	ask      sync.Once
	answered chan struct{}
	owner    identity
	err      error

	// latest is who the credentials in use belong to, if that was learnt after the start.
	latest identity
}

// began asks STS, once, whose keys the run began with. The question outlasts ctx.
func (a *account) began(ctx context.Context) (identity, error) {
	if a.first.keys.ID == "" {
		return identity{account: a.first.account}, nil
	}
	a.ask.Do(func() {
		a.answered = make(chan struct{})
		go func() {
			defer close(a.answered)
			a.owner, a.err = a.sts.identify(context.WithoutCancel(ctx), a.first.keys)
		}()
	})
	select {
	case <-a.answered:
		return a.owner, a.err
	case <-ctx.Done():
		return identity{}, ctx.Err()
	}
}

// beganExpired reports whether STS says, within [stsPatience], that the first keys have expired.
func (a *account) beganExpired(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, stsPatience)
	defer cancel()
	_, err := a.began(ctx)
	return errors.Is(err, errExpired)
}

// known returns what is known of the owner of the credentials in use.
func (a *account) known(ctx context.Context) identity {
	if a.latest.account != "" {
		return a.latest
	}
	who, _ := a.began(ctx) // an error leaves it empty
	return who
}

// compare fails if the next credentials are for another account. It returns their owner, and whether that is
// known to be in the run's account. If strict is set, STS must accept them, and the role must be the same too.
func (a *account) compare(ctx context.Context, next signIn, strict bool) (now identity, confirmed bool, err error) {
	was, now := a.known(ctx), identity{account: next.account}
	if next.ambient && a.first.ambient {
		return was, true, nil
	}
	if next.keys.ID != "" {
		if now, err = a.sts.identify(ctx, next.keys); err != nil && strict {
			return now, false, fmt.Errorf("cannot tell whose AWS keys TFMEND_REFRESH_COMMAND printed: %w", err)
		}
		if err == nil && was.account == "" && a.first.keys.ID != "" {
			was.account = a.sts.accountOf(ctx, a.first.keys, next.keys)
		}
	}
	switch {
	case now.account == "":
		return was, false, nil
	case was.account == "":
		return now, false, nil
	case now.account != was.account:
		return now, false, fmt.Errorf("TFMEND_REFRESH_COMMAND gave AWS credentials for another account: "+
			"they are for %s, and the run began in %s", now.account, was.account)
	case strict && was.principal != "" && now.principal != was.principal:
		return now, false, fmt.Errorf("TFMEND_REFRESH_COMMAND printed AWS keys for another role: "+
			"they are %s, and the run began as %s", now.principal, was.principal)
	}
	return now, true, nil
}
