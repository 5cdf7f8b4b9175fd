//go:build unix && faults

package stack

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const postgres Program = "postgresql-18.6/postgres"

// Postgres is a PostgreSQL server. Every role but its administrator's needs a password.
type Postgres struct {
	Port string

	bin string
}

// SharedPostgres starts on first use and lasts as long as this process.
var SharedPostgres = sync.OnceValues(startPostgres)

func startPostgres() (*Postgres, error) {
	link, err := postgres.Path()
	if err != nil {
		return nil, err
	}
	server, err := filepath.EvalSymlinks(link)
	if err != nil {
		return nil, err
	}
	dir, err := TempDir()
	if err != nil {
		return nil, err
	}
	ports, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	p, data := &Postgres{Port: ports[0], bin: filepath.Dir(server)}, filepath.Join(dir, "data")

	// PostgreSQL does not run as root, so root runs it as nobody.
	var asUser []string
	if os.Geteuid() == 0 {
		const nobody = 65534
		if err := os.Chown(dir, nobody, nobody); err != nil {
			return nil, err
		}
		asUser = []string{"setpriv", fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody), "--clear-groups"}
	}
	command := func(program string, args ...string) []string {
		return slices.Concat(asUser, []string{filepath.Join(p.bin, program), "-D", data}, args)
	}
	initdb := command("initdb", "--username=admin", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8")
	if out, err := exec.Command(initdb[0], initdb[1:]...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, out)
	}
	const access = "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
	if err := os.WriteFile(filepath.Join(data, "pg_hba.conf"), []byte(access), 0o600); err != nil {
		return nil, err
	}
	died := make(chan string, 1)
	start := command("postgres", "-h", "127.0.0.1", "-p", p.Port, "-k", "", "-F")
	if err := serveCommand(postgres.Name(), filepath.Join(dir, "log"), died, start); err != nil {
		return nil, err
	}
	return p, awaitReady(died, func() error { return p.Run("SELECT 1") })
}

// Run runs each statement as the administrator.
func (p *Postgres) Run(statements ...string) error {
	psql := exec.Command(filepath.Join(p.bin, "psql"), "-X", "-v", "ON_ERROR_STOP=1", "-h", "127.0.0.1", "-p", p.Port,
		"postgres", "admin")
	psql.Env, psql.Stdin = []string{}, strings.NewReader(strings.Join(statements, ";\n"))
	if out, err := psql.CombinedOutput(); err != nil {
		return fmt.Errorf("psql: %w\n%s", err, out)
	}
	return nil
}

// awaitReady returns when ask succeeds, or the server has died or taken too long.
func awaitReady(died <-chan string, ask func() error) error {
	for deadline := time.After(startTimeout); ; {
		err := ask()
		if err == nil {
			return nil
		}
		select {
		case log := <-died:
			return errors.New(log)
		case <-deadline:
			return fmt.Errorf("the server was not ready after %s: %w", startTimeout, err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}
