package credentials

import (
	"time"

	"tfmend/wrapper/internal/config"
)

// The variables that hold one set of AWS keys.
const (
	awsKeyID      = "AWS_ACCESS_KEY_ID"
	awsSecret     = "AWS_SECRET_ACCESS_KEY"
	awsToken      = "AWS_SESSION_TOKEN"
	awsExpiration = "AWS_CREDENTIAL_EXPIRATION"
)

// awsKeys is one set of AWS keys. Long-term keys have no token, and Expires is zero if it is not known.
type awsKeys struct {
	ID, Secret, Token string
	Expires           time.Time
}

// same reports whether two sets are the same keys, whatever they say of their end.
func (k awsKeys) same(other awsKeys) bool {
	return k.ID != "" && k.ID == other.ID && k.Secret == other.Secret && k.Token == other.Token
}

// endsSoon reports whether the keys say that they have less than a minute left.
func (k awsKeys) endsSoon() bool { return !k.Expires.IsZero() && time.Until(k.Expires) < time.Minute }

// keysIn returns the keys in an environment, and whether there are any.
func keysIn(env config.Env) (awsKeys, bool) {
	keys := awsKeys{env.Get(awsKeyID), env.Get(awsSecret), env.Get(awsToken), AWSExpiry(env)}
	return keys, keys.ID != "" && keys.Secret != ""
}

// HasAWSKeys reports whether an environment holds a set of AWS keys.
func HasAWSKeys(env config.Env) bool {
	_, found := keysIn(env)
	return found
}

// AWSExpiry returns AWS_CREDENTIAL_EXPIRATION, or the zero time if that is not set to a time.
func AWSExpiry(env config.Env) time.Time {
	expires, _ := time.Parse(time.RFC3339, env.Get(awsExpiration)) // an error leaves it zero
	return expires
}

// withoutKeys removes a set of keys, under the older names that SDKs still read too.
func withoutKeys(env config.Env) config.Env {
	return unset(env, awsKeyID, awsSecret, awsToken, awsExpiration,
		"AWS_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_SECURITY_TOKEN")
}

func unset(env config.Env, names ...string) config.Env {
	for _, name := range names {
		env = env.Without(name + "=")
	}
	return env
}

// merge adds what the refresh command printed to env. New AWS keys replace the old
// ones as a set, because the old session's token or expiry would spoil them.
func merge(env, printed config.Env) config.Env {
	if HasAWSKeys(printed) {
		env = withoutKeys(env)
	}
	return env.With(printed...)
}
