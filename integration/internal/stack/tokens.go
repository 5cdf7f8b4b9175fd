//go:build unix

package stack

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"time"
)

// JWT returns a new token that says when it runs out. Its signature is not real.
func JWT(expires time.Time) string {
	return encode(`{"alg":"RS256"}`) + "." + encode(fmt.Sprintf(`{"exp":%d}`, expires.Unix())) + "." + rand.Text()
}

// EKSToken is JWT in the form of EKS, whose tokens last 15 minutes from their signing.
func EKSToken(expires time.Time) string {
	signed := expires.Add(-15 * time.Minute).UTC().Format("20060102T150405Z")
	return "k8s-aws-v1." + encode("https://sts.invalid/?X-Amz-Date="+signed+"&X-Amz-Signature="+rand.Text())
}

func encode(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }

// Issue is Expire with a chosen next token. That works until the one after it,
// whatever time it states, so a test can plan with a token that is out of date and need not wait.
func (g *Gateway) Issue(token string) {
	if err := g.issueAs(token); err != nil {
		panic(err) // the directory was writable when the gateway started
	}
}
