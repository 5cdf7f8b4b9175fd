package credentials

import (
	"encoding/base64"
	"testing"
	"time"
)

func TestTokenExpiry(t *testing.T) {
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	jwt := func(claims string) string { return encode(`{"alg":"RS256"}`) + "." + encode(claims) + ".c2ln" }
	eks := func(query string) string { return eksPrefix + encode("https://sts.invalid/?"+query) }
	const never = ""
	for token, want := range map[string]string{
		jwt(`{"exp":1893596645}`):                          "2030-01-02T15:04:05Z",
		"Bearer " + jwt(`{"exp":1893596645.5}`) + "\r\n":   "2030-01-02T15:04:05Z",
		eks("X-Amz-Date=20300102T150405Z&X-Amz-Expires=0"): "2030-01-02T15:19:05Z",

		jwt(`{"sub":"lasts"}`):            never,
		jwt(`{"exp":0}`):                  never,
		jwt(`{"exp":1e300}`):              never,
		jwt(`{"exp":"soon"}`):             never,
		jwt(`{"exp":1}`) + ".sealed.part": never,
		"token: " + jwt(`{"exp":1}`):      never,
		eks("Action=GetCallerIdentity"):   never,
		eksPrefix + "!":                   never,
		"ya29.opaque":                     never,
		"":                                never,
	} {
		got := never
		if at, known := TokenExpiry(token); known {
			got = at.Format(time.RFC3339)
		}
		if got != want || want != never && !MayHoldToken(token) {
			t.Errorf("%q runs out at %q, want %q", token, got, want)
		}
	}
}
