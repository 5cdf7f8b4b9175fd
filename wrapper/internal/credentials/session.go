package credentials

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"tfmend/wrapper/internal/cmdline"
)

// Session looks after the credentials of one watched command. It renews them when
// it is asked to, keeps them fresh if Every is set, and notices when AWS keys run out.
type Session struct {
	Refresher
	// Warn tells the user. It is called from other goroutines too.
	Warn func(format string, args ...any)
	// File writes a private file that lasts until the command ends, and returns its path.
	File func(name string, data []byte) (string, error)
	// ProfileUser is [ProfileUser] for the command's configuration.
	ProfileUser func() (string, error)
	// FilesOnly is set if keep-alive is to run the command, but serve no keys.
	FilesOnly bool

	// turn is held for a whole refresh, and guards the fields down to mu.
	turn sync.Mutex
	// own is the refresh command's environment. It never points at the server,
	// which would hand the command back its own last keys.
	own cmdline.Env
	// identity is who the run's keys belong to, once sts has been asked.
	identity string
	sts      sts
	server   *keyServer
	// shared holds the variables that point Terraform at shared files without credentials.
	shared []string
	warned []string
	stop   func()

	mu sync.Mutex
	// keys are those that Terraform has, from its environment or from the server.
	keys      awsKeys
	alarm     *time.Timer
	announced bool
}

// Start begins the session, and returns the environment for Terraform. Call [Session.Stop] at the end.
func (s *Session) Start(ctx context.Context, env cmdline.Env) cmdline.Env {
	s.own = env
	keys, _ := keysIn(env)
	s.use(keys)
	if s.Every > 0 {
		s.startKeepAlive(ctx)
	}
	return s.cover(env)
}

// Stop ends the refreshes and the server.
func (s *Session) Stop() {
	if s.stop != nil {
		s.stop()
	}
	if s.server != nil {
		s.server.close()
	}
	s.use(awsKeys{})
}

// Renew runs the refresh command now. It returns what the command printed, and env
// for the next run of Terraform. After an error that is env unchanged.
func (s *Session) Renew(ctx context.Context, env cmdline.Env) (printed, next cmdline.Env, err error) {
	return s.renew(ctx, s.Refresher, env)
}

// RenewUnseen is [Session.Renew] for use while Terraform runs: the command gets no terminal.
// It may be called from any goroutine.
func (s *Session) RenewUnseen(ctx context.Context, env cmdline.Env) (printed, next cmdline.Env, err error) {
	unseen := s.Refresher
	unseen.Terminal = nil
	return s.renew(ctx, unseen, env)
}

// AWSAccountConfirmed reports whether the AWS credentials that Terraform has now are
// known to be for the account in which the run began.
func (s *Session) AWSAccountConfirmed() bool {
	s.turn.Lock()
	defer s.turn.Unlock()
	return s.identity != ""
}

func (s *Session) renew(ctx context.Context, r Refresher, env cmdline.Env) (printed, next cmdline.Env, err error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	if printed, err = r.Refresh(ctx, s.own); err != nil {
		return nil, env, err
	}
	if keys, found := keysIn(printed); found {
		if err := s.adopt(ctx, keys); err != nil {
			return nil, env, err
		}
	}
	s.own = merge(s.own, printed)
	// If the run began with dead keys, STS could not say whose they were, so none are served yet. The new keys can be.
	if s.Every > 0 && s.server == nil && HasAWSKeys(printed) {
		s.startServing(ctx)
	}
	return printed, s.cover(merge(env, printed)), nil
}

// adopt makes keys the session's, unless the run's identity is known and they cannot be shown to have it.
func (s *Session) adopt(ctx context.Context, keys awsKeys) error {
	old := s.current()
	if s.identity != "" && (keys.id != old.id || keys.secret != old.secret || keys.token != old.token) {
		identity, err := s.sts.identify(ctx, keys)
		if err != nil {
			return fmt.Errorf("cannot tell whose AWS keys TFMEND_REFRESH_COMMAND printed: %w", err)
		}
		if identity != s.identity {
			return fmt.Errorf("TFMEND_REFRESH_COMMAND printed AWS keys for another account or role: "+
				"they are %s, and the run began as %s", identity, s.identity)
		}
	}
	s.use(keys)
	return nil
}

func (s *Session) current() awsKeys {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys
}

// use notes the keys that Terraform has, and sets the alarm for their end. Keys that
// are dead already need none, because the provider then fails as it starts.
func (s *Session) use(keys awsKeys) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.alarm != nil && !keys.expires.Equal(s.keys.expires) {
		s.alarm.Stop()
		s.alarm = nil
	}
	if s.keys = keys; s.alarm == nil && time.Now().Before(keys.expires) {
		s.alarm = time.AfterFunc(time.Until(keys.expires), func() { s.ranOut(keys.expires) })
	}
}

func (s *Session) ranOut(at time.Time) {
	s.mu.Lock()
	first := !s.announced
	s.announced = true
	s.mu.Unlock()
	if first {
		s.Warn("the AWS session ran out at %s (%s); the AWS provider may now retry in silence for an hour. "+
			"One interrupt (Ctrl-C) is safe; a second may lose state", at.UTC().Format(time.RFC3339), awsExpiration)
	}
}

// warnOnce keeps a failure that recurs at each interval from filling the output.
func (s *Session) warnOnce(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.warned, text) {
		s.warned = append(s.warned, text)
		s.Warn("%s", text)
	}
}
