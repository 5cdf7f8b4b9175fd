//go:build unix && faults

package harness

import (
	"crypto/rand"
	"fmt"
	"strings"

	"tfmend/integration/internal/stack"
)

// A PGState is a database for the pg backend, with a role whose password expires on demand.
type PGState struct {
	t              T
	server         *stack.Postgres
	role, password string
}

// PGState writes backend.tf for the pg backend. Call Init next.
func (p *Project) PGState() *PGState {
	p.t.Helper()
	server, err := stack.SharedPostgres()
	check(p.t, err)
	s := &PGState{t: p.t, server: server, role: "ci_" + strings.ToLower(rand.Text())}
	check(p.t, server.Run("CREATE ROLE "+s.role+" LOGIN", "CREATE DATABASE "+s.role+" OWNER "+s.role))
	s.Expire()
	p.Write("backend.tf", fmt.Sprintf(`terraform {
  backend "pg" {
    conn_str = "postgres://%s@127.0.0.1:%s/%[1]s?sslmode=disable"
  }
}
`, s.role, server.Port))
	p.Setenv("PGPASSWORD", s.password)
	return s
}

// Password is the one that works now.
func (s *PGState) Password() string { return s.password }

// Expire changes the password and ends the role's sessions, as the end of a Vault lease does. Their locks go with them.
func (s *PGState) Expire() {
	s.t.Helper()
	s.password = "password-" + rand.Text()
	check(s.t, s.server.Run(
		fmt.Sprintf("ALTER ROLE %s PASSWORD '%s'", s.role, s.password),
		fmt.Sprintf("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = '%s'", s.role),
	))
}
