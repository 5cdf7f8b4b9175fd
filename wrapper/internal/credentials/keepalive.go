package credentials

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"tfmend/wrapper/internal/cmdline"
)

const (
	// lastRefreshGrace is how long the end of a run waits for a refresh that is under
	// way. Killing `get-token >file` at once would leave the file empty.
	lastRefreshGrace = 5 * time.Second
	// shortestEarlyWait spaces out the refreshes of a command that keeps printing keys near their end.
	shortestEarlyWait = 30 * time.Second
)

// startKeepAlive runs the refresh command now and then at each interval. Of what it
// prints only AWS keys are used, since a running Terraform can be given nothing else.
func (s *Session) startKeepAlive(ctx context.Context) {
	printed, err := s.Refresh(ctx, s.own)
	if ctx.Err() != nil {
		return
	}
	// A command that failed may print keys next time, and a session's keys will need that.
	if HasAWSKeys(printed) || err != nil && s.current().token != "" {
		s.startServing(ctx)
	}
	s.take(ctx, printed, err)

	// The refreshes outlast an interrupt, after which Terraform still has to save its state.
	background, kill := context.WithCancel(context.WithoutCancel(ctx))
	ending, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for {
			select {
			case <-ending:
				return
			case <-time.After(nextRefresh(s.Every, time.Until(s.current().expires))):
				s.refreshUnseen(background)
			}
		}
	}()
	s.stop = sync.OnceFunc(func() {
		close(ending)
		defer time.AfterFunc(lastRefreshGrace, kill).Stop()
		<-ended
		kill()
	})
}

// nextRefresh returns the wait before the next refresh. It is shorter than the interval for
// keys with little life left, as a command that caches its keys often prints.
func nextRefresh(every, left time.Duration) time.Duration {
	if left <= 0 {
		return every
	}
	return min(every, max(left/2, shortestEarlyWait))
}

func (s *Session) refreshUnseen(ctx context.Context) {
	s.turn.Lock()
	defer s.turn.Unlock()
	unseen := s.Refresher
	unseen.Terminal = nil // Terraform has it
	printed, err := unseen.Refresh(ctx, s.own)
	s.take(ctx, printed, err)
}

// take serves the keys that a refresh printed, or warns of its failure.
func (s *Session) take(ctx context.Context, printed cmdline.Env, err error) {
	if keys, found := keysIn(printed); found && s.server != nil {
		if err = s.adopt(ctx, keys); err == nil {
			// The command may need live keys to get the next ones.
			s.own = merge(s.own, printed.Only("AWS_"))
		}
	}
	if err != nil && ctx.Err() == nil {
		s.warnOnce("keep-alive: %v; Terraform keeps the credentials that it has", err)
	}
}

// startServing moves the session's keys from Terraform's environment to a server, or says why it cannot.
func (s *Session) startServing(ctx context.Context) {
	if s.FilesOnly {
		return
	}
	if err := s.serve(ctx); err != nil && ctx.Err() == nil {
		s.warnOnce("keep-alive serves no AWS keys: %v", err)
	}
}

func (s *Session) serve(ctx context.Context) error {
	const risk = "and serving keys could change who Terraform acts as"
	for _, name := range otherSources {
		if s.own.Get(name) != "" {
			return fmt.Errorf("%s is set, %s", name, risk)
		}
	}
	if !HasAWSKeys(s.own) {
		return errors.New("the run did not begin with keys in its environment, " + risk)
	}
	if user, err := s.ProfileUser(); err != nil {
		return err
	} else if user != "" {
		return fmt.Errorf("%s asks for a profile, %s", user, risk)
	}

	profile := readDefaultProfile(s.own, s.Dir)
	s.sts = stsFor(s.own, profile)
	identity, err := s.sts.identify(ctx, s.current())
	if err != nil {
		return fmt.Errorf("cannot tell whose keys the run began with: %w", err)
	}
	config, err := s.File("aws-config", profile.config())
	if err != nil {
		return err
	}
	none, err := s.File("aws-credentials", nil)
	if err != nil {
		return err
	}
	if s.server, err = serveKeys(s.current); err != nil {
		return err
	}
	s.identity, s.shared = identity, []string{"AWS_CONFIG_FILE=" + config, "AWS_SHARED_CREDENTIALS_FILE=" + none}
	return nil
}

// cover returns env, changed so that Terraform takes its AWS keys from the server if there is one.
func (s *Session) cover(env cmdline.Env) cmdline.Env {
	if s.server == nil {
		return env
	}
	return s.server.cover(env).With(s.shared...)
}
