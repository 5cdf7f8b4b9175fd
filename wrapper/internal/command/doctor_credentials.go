package command

import (
	"context"
	"maps"
	"os"
	"os/signal"
	"slices"
	"time"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
)

// expiry is when the credential in an environment variable runs out.
type expiry struct {
	Name    string    `json:"name"`
	Expires time.Time `json:"expires"`
}

const awsExpiration = "AWS_CREDENTIAL_EXPIRATION"

// expiriesIn lists the credentials in env that say when they run out.
func expiriesIn(env config.Env) []expiry {
	found, values := []expiry{}, env.Map()
	if at := credentials.AWSExpiry(env); !at.IsZero() {
		found = append(found, expiry{awsExpiration, at.UTC()})
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if at, isToken := credentials.TokenExpiry(values[name]); isToken {
			found = append(found, expiry{name, at})
		}
	}
	return found
}

func (e expiry) String() string {
	what, at := "the token in "+e.Name, e.Expires.Format(time.RFC3339)
	if e.Name == awsExpiration {
		what = "the AWS session"
	}
	if left := time.Until(e.Expires); left > 0 {
		return what + " runs out at " + at + ", in " + left.Round(time.Second).String()
	}
	return what + " ran out at " + at
}

// examineCredentials runs the refresh command only if run is set.
func (c *checkup) examineCredentials(s Setup, run bool) {
	c.Credentials = expiriesIn(s.Env)
	switch at := credentials.AWSExpiry(s.Env); {
	case at.IsZero() && s.Env.Get(awsExpiration) != "":
		c.note("%s is not a time such as 2030-01-02T15:04:05Z", awsExpiration)
	case !at.IsZero() && time.Now().After(at) && s.Refresher.Command == "":
		c.problem("the AWS session has run out; sign in again, or set TFMEND_REFRESH_COMMAND")
	}
	if s.Refresher.Command == "" {
		if s.Refresher.Every > 0 {
			c.problem("TFMEND_REFRESH_EVERY does nothing without TFMEND_REFRESH_COMMAND")
		} else if run {
			c.problem("there is no TFMEND_REFRESH_COMMAND to run")
		}
		return
	}
	// The command has a process group of its own, which an interrupt would not reach.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	switch err := credentials.CheckCommand(ctx, s.Refresher, s.Env); {
	case err != nil:
		c.problem("%v", err)
	case !run:
		c.note("TFMEND_REFRESH_COMMAND was not run; `%s` runs it", s.Dir.CommandLine("mend", "doctor", "-refresh"))
	case s.Observe:
		c.note("TFMEND_REFRESH_COMMAND was not run, because TFMEND_OBSERVE is set")
	default:
		c.tryRefresh(ctx, s)
	}
}

// tryRefresh names no variable that the command printed: a bare secret that ends in "=" would pass for a name.
func (c *checkup) tryRefresh(ctx context.Context, s Setup) {
	printed, err := s.Refresher.Refresh(ctx, s.Env)
	switch {
	case err != nil:
		c.problem("%v", err)
	case credentials.HasAWSKeys(printed):
		c.note("TFMEND_REFRESH_COMMAND ran, and printed AWS keys")
	case len(printed) == 0:
		c.note("TFMEND_REFRESH_COMMAND ran, and printed nothing")
	default:
		c.note("TFMEND_REFRESH_COMMAND ran, and printed variables")
	}
	for _, e := range expiriesIn(printed) {
		say := c.note
		if !time.Now().Before(e.Expires) {
			say = c.problem
		}
		say("of what TFMEND_REFRESH_COMMAND printed, %s", e)
	}
}
