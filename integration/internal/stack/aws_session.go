//go:build unix

package stack

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// An AWSSession is a set of temporary keys for a role.
type AWSSession struct {
	Account, Role, Name                 string
	AccessKeyID, SecretAccessKey, Token string
}

// ARN is what GetCallerIdentity calls the session.
func (s AWSSession) ARN() string {
	return fmt.Sprintf("arn:aws:sts::%s:assumed-role/%s/%s", s.Account, s.Role, s.Name)
}

// Env holds the variables that give the keys to a program.
func (s AWSSession) Env() map[string]string {
	return map[string]string{
		"AWS_ACCESS_KEY_ID":     s.AccessKeyID,
		"AWS_SECRET_ACCESS_KEY": s.SecretAccessKey,
		"AWS_SESSION_TOKEN":     s.Token,
	}
}

// NewSession issues keys that work until End, beside any others.
func (g *AWSGateway) NewSession(account, role string) AWSSession {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.newSession(account, role)
}

func (g *AWSGateway) newSession(account, role string) AWSSession {
	s := AWSSession{
		Account: account, Role: role, Name: fmt.Sprint("session-", len(g.sessions)+1),
		AccessKeyID: "ASIA" + rand.Text()[:16], SecretAccessKey: rand.Text(), Token: "token-" + rand.Text(),
	}
	g.sessions[s.AccessKeyID] = s
	return s
}

// End makes a session's keys expire.
func (g *AWSGateway) End(s AWSSession) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ended[s] = true
}

// EndIn gives a session a short life, and returns the time at which it is over.
func (g *AWSGateway) EndIn(s AWSSession, life time.Duration) time.Time {
	end := time.Now().Add(life)
	time.AfterFunc(life, func() { g.End(s) })
	return end
}

// Session is the current session: the one that RefreshCommand prints.
func (g *AWSGateway) Session() AWSSession {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.current
}

// RefreshCommand is a shell command that prints the current session's keys, as
// lines of `export NAME=value`.
func (g *AWSGateway) RefreshCommand() string { return fmt.Sprintf("cat '%s'", g.keysFile()) }

func (g *AWSGateway) keysFile() string { return filepath.Join(g.dir, "keys") }

// Expire ends the current session and starts the next, in the same account.
func (g *AWSGateway) Expire() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ended[g.current] = true
	g.signIn(g.current.Account)
}

// SwitchAccount is Expire, but the next session is in a new, empty account.
func (g *AWSGateway) SwitchAccount() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ended[g.current] = true
	g.signIn(g.Moto.NewAccount())
}

func (g *AWSGateway) signIn(account string) {
	g.current = g.newSession(account, "deploy")
	var lines []byte
	for name, value := range g.current.Env() {
		lines = fmt.Appendf(lines, "export %s=%s\n", name, value)
	}
	// The rename keeps a refresh command from reading half of the file.
	err := os.WriteFile(g.keysFile()+".new", lines, 0o600)
	if err == nil {
		err = os.Rename(g.keysFile()+".new", g.keysFile())
	}
	if err != nil {
		panic(err) // the directory is the test's own
	}
}
