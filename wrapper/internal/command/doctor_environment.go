package command

import (
	"maps"
	"slices"
	"strings"
	"time"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
)

// A setting is an environment variable that bears on a run.
type setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (s setting) String() string { return s.Name + "=" + s.Value }

// settingsIn shows only the values that are known to be harmless. Any part of a mirror's URL may be a secret.
func settingsIn(env config.Env) []setting {
	settings := []setting{}
	entries := slices.Concat(env.Only("TF"), env.Only("KUBE_"), env.Only("KUBECONFIG="))
	for _, entry := range slices.Sorted(slices.Values(entries)) {
		name, value, _ := strings.Cut(entry, "=")
		switch name {
		case "TFMEND_TERRAFORM", "TFMEND_VERSION", "TFMEND_HOME", "TFMEND_MIRROR_KEY", "TFMEND_REFRESH_TIMEOUT",
			"TFMEND_CLUSTER_CHANGE", "TFMEND_BACKUP_DIR", "TFMEND_SKIP", "TFMEND_LOG", "TFMEND_LOG_PATH",
			"TFMEND_RETRIES", "TFMEND_OBSERVE", "TFMEND_RECORD", "TFMEND_REFRESH_EVERY",
			"TFENV_TERRAFORM_VERSION", "TF_WORKSPACE", "TF_DATA_DIR":
		default:
			value = "(hidden)"
		}
		settings = append(settings, setting{name, value})
	}
	return settings
}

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
