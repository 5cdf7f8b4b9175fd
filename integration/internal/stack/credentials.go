//go:build unix

package stack

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
)

const kubeconfig = `apiVersion: v1
kind: Config
current-context: gateway
contexts: [{name: gateway, context: {cluster: gateway, user: gateway}}]
clusters: [{name: gateway, cluster: {server: %q, certificate-authority-data: %q}}]
users: [{name: gateway, user: {token: %q}}]
`

// Token is the one token that works now.
func (g *Gateway) Token() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.token
}

// AlsoAccept makes the tokens that accepts picks work too, whatever expires.
func (g *Gateway) AlsoAccept(accepts func(token string) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.accepts = accepts
}

// TokenFile holds the token. A data source that reads it behaves like
// aws_eks_cluster_auth: each read gives a working token, and a saved plan
// freezes it.
func (g *Gateway) TokenFile() string { return filepath.Join(g.dir, "token") }

// Kubeconfig is a file with the address, the CA and the token. Clients read it
// once, so a running process keeps the token it started with.
func (g *Gateway) Kubeconfig() string { return filepath.Join(g.dir, "kubeconfig") }

// RenewManually leaves TokenFile and Kubeconfig out of date after each expiry,
// until the returned shell command is run.
func (g *Gateway) RenewManually() (command string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.manual = true
	return fmt.Sprintf("cp '%s'/* '%s'", g.issued(), g.dir)
}

// Expire ends the current token and issues the next.
func (g *Gateway) Expire() {
	if err := g.issue(); err != nil {
		panic(err) // the directory was writable when the gateway started
	}
}

// issued is the directory whose files are never out of date.
func (g *Gateway) issued() string { return filepath.Join(g.dir, "issued") }

func (g *Gateway) issue() error { return g.issueAs("token-" + rand.Text()) }

func (g *Gateway) issueAs(token string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.token = token
	if err := g.writeCredentials(g.issued()); err != nil || g.manual {
		return err
	}
	return g.writeCredentials(g.dir)
}

func (g *Gateway) writeCredentials(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "token"), []byte(g.token), 0o600); err != nil {
		return err
	}
	config := fmt.Appendf(nil, kubeconfig, g.URL, base64.StdEncoding.EncodeToString([]byte(g.CA)), g.token)
	return os.WriteFile(filepath.Join(dir, "kubeconfig"), config, 0o600)
}
