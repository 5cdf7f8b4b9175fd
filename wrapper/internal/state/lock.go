package state

import (
	"os"
	"os/user"
)

// ProbeOperation is the operation of the lock that tfmend asks for to learn who holds the state.
const ProbeOperation = "untaint"

// Me is this process as Terraform writes it in a lock's Who.
func Me() string {
	name := ""
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	return name + "@" + host
}

// LockEndsWithSession reports whether the backend frees a lock by itself once its holder has gone.
// PostgreSQL does when the connection ends, and Consul within about 35 seconds.
func (l Location) LockEndsWithSession() bool { return l.Backend == "pg" || l.Backend == "consul" }
