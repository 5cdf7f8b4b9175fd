package credentials

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"tfmend/wrapper/internal/config"
)

// Session holds the credentials of one command, and renews them when it is asked to.
// Its methods may be called from any goroutine.
type Session struct {
	refresher Refresher
	config    Configuration
	// changed tells a [KeepAlive] that there are new keys.
	changed chan struct{}
	// replaced is set once a [KeepAlive] has served new keys in place of expired ones.
	replaced atomic.Bool

	// mu is held for a whole refresh, and guards the fields below.
	mu sync.Mutex
	// env is the refresh command's environment. It never points at this session's server,
	// which would hand the command back its own last keys.
	env config.Env
	// keys are those that Terraform has, from its environment or from the server.
	keys    awsKeys
	account account
	// unconfirmed is set once Terraform has been given credentials that may be for another account.
	unconfirmed bool
	// server is nil unless a [KeepAlive] serves the keys.
	server *keyServer
}

// NewSession returns the session of a command that begins with env. It runs nothing, and asks nothing of AWS.
func NewSession(r Refresher, c Configuration, env config.Env) *Session {
	c.AWS = c.AWS || r.Every > 0 && HasAWSKeys(env)
	s := &Session{refresher: r, config: c, changed: make(chan struct{}, 1), env: env}
	s.keys, _ = keysIn(env)
	s.account.sts = newTokenService(sharedFilesIn(env, r.Dir), c, r.Every > 0)
	if c.AWS {
		s.account.first = signInOf(env, r.Dir)
	}
	return s
}

// Renew runs the refresh command now. It returns what the command printed, and env
// for the next run of Terraform. After an error that is env unchanged.
func (s *Session) Renew(ctx context.Context, env config.Env) (printed, next config.Env, err error) {
	return s.renew(ctx, env, false)
}

// RenewUnseen is [Session.Renew] for use while Terraform runs: the command gets no terminal.
func (s *Session) RenewUnseen(ctx context.Context, env config.Env) (printed, next config.Env, err error) {
	return s.renew(ctx, env, true)
}

// AWSAccountConfirmed reports whether the AWS credentials that Terraform has now are
// known to be for the account in which the run began.
func (s *Session) AWSAccountConfirmed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Nothing is known of the credentials that a configuration chooses for itself.
	return s.config.AWS && !s.unconfirmed && s.config.profile+s.config.ownKeys == ""
}

// AWSKeysReplaced reports whether keys expired during the run, and Terraform was served new ones.
func (s *Session) AWSKeysReplaced() bool { return s.replaced.Load() }

// AWSKeysExpired asks STS whether the temporary AWS keys that the run began with have expired.
func (s *Session) AWSKeysExpired(ctx context.Context) bool {
	return s.account.first.keys.Token != "" && s.account.beganExpired(ctx)
}

func (s *Session) renew(ctx context.Context, env config.Env, running bool) (printed, next config.Env, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if printed, err = s.refresh(ctx, running); err != nil {
		return nil, env, err
	}
	if outer, used := outerServer(s.env); used && HasAWSKeys(printed) {
		// Keys in the environment would outrank that server, and nobody would keep them alive.
		printed = withoutKeys(printed)
		_, err = askOuter(ctx, outer, http.MethodPost)
	} else if s.config.AWS {
		err = s.adopt(ctx, signInOf(merge(s.env, printed), s.refresher.Dir), running)
	}
	if err != nil {
		return nil, env, err
	}
	s.env = merge(s.env, printed)
	return printed, s.server.cover(merge(env, printed)), nil
}

// refresh runs the command. running is set while Terraform has the terminal.
func (s *Session) refresh(ctx context.Context, running bool) (config.Env, error) {
	r := s.refresher
	if running {
		r.Terminal = nil
	}
	return r.Refresh(ctx, s.env)
}

// adopt makes renewed credentials the session's, unless they are for another account.
//
// A running Terraform that is served keys takes them up with no further check, so those must be shown to have the
// run's account and role. A new run of Terraform may also be given credentials whose account cannot be
// confirmed: the retry then refreshes an existing resource.
func (s *Session) adopt(ctx context.Context, next signIn, running bool) error {
	if !next.keys.same(s.keys) {
		who, confirmed, err := s.account.compare(ctx, next, s.server != nil && (running || s.refresher.Every > 0))
		switch {
		case err != nil:
			return err
		case running && s.server == nil:
			return nil // the running Terraform is not given them
		case running && !confirmed:
			return errors.New("cannot confirm that the AWS keys which TFMEND_REFRESH_COMMAND printed are for this " +
				"run's account: STS did not accept the old keys, and sts:GetAccessKeyInfo failed")
		}
		s.account.latest, s.unconfirmed = who, s.unconfirmed || !confirmed
	}
	s.use(next.keys)
	return nil
}

// use makes keys the session's, and serves them.
func (s *Session) use(keys awsKeys) {
	s.keys = keys
	s.server.set(keys)
	select {
	case s.changed <- struct{}{}:
	default: // one signal that has not been taken yet stands for any number
	}
}

// stillExpired reports whether the run began with expired keys, and has no others yet.
func (s *Session) stillExpired(ctx context.Context) bool {
	return s.keys.same(s.account.first.keys) && s.account.beganExpired(ctx)
}

// fallBack serves the keys that the run began with again, if they have outlived the refresh command's.
// Without keep-alive, Terraform would still have them.
func (s *Session) fallBack(ctx context.Context) bool {
	first := s.account.first.keys
	if s.server == nil || s.keys.same(first) || first.endsSoon() {
		return false
	}
	if _, err := s.account.sts.identify(ctx, first); err != nil {
		return false
	}
	s.use(first)
	return true
}
