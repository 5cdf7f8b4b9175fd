package credentials

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"strings"
	"time"
)

const (
	// A JWT starts with the base64 of `{"`, and an EKS token with a name for its format.
	jwtPrefix, eksPrefix = "eyJ", "k8s-aws-v1."
	// eksLife is how long EKS accepts a token after it was signed, whatever its X-Amz-Expires says.
	eksLife = 15 * time.Minute
	amzDate = "20060102T150405Z"
	// lastSecond ends the year 9999. A later "exp" stands for "never".
	lastSecond = 253402300799
)

// MayHoldToken is a quick test of whether a text has a token in it that [TokenExpiry] can read.
func MayHoldToken(text string) bool {
	return strings.Contains(text, jwtPrefix) || strings.Contains(text, eksPrefix)
}

// TokenExpiry returns when a JWT or an EKS token expires. For any other text, and
// for a token that does not say, it returns false. It checks no signature.
func TokenExpiry(token string) (time.Time, bool) {
	token = strings.TrimPrefix(strings.TrimSpace(token), "Bearer ")
	if encoded, isEKS := strings.CutPrefix(token, eksPrefix); isEKS {
		// The token is a signed URL for GetCallerIdentity.
		signed, err := url.Parse(string(decode(encoded)))
		if err != nil {
			return time.Time{}, false
		}
		at, err := time.Parse(amzDate, signed.Query().Get("X-Amz-Date"))
		return at.Add(eksLife), err == nil
	}
	var claims struct {
		Exp float64 `json:"exp"`
	}
	if !strings.HasPrefix(token, jwtPrefix) || strings.Count(token, ".") != 2 ||
		json.Unmarshal(decode(strings.Split(token, ".")[1]), &claims) != nil || claims.Exp <= 0 ||
		claims.Exp > lastSecond {
		return time.Time{}, false
	}
	return time.Unix(int64(claims.Exp), 0).UTC(), true
}

// decode reads base64 for URLs, padded or not. It returns nil for anything else.
func decode(text string) []byte {
	data, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return nil
	}
	return data
}
