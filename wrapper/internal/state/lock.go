package state

import (
	"os"
	"os/user"
	"regexp"
	"strings"
	"time"
)

// Lock describes who holds a state's lock, in Terraform's own fields.
type Lock struct {
	ID, Operation, Who, Path string
	Created                  time.Time
}

// Me is this process as Terraform writes it in a lock's Who.
func Me() string {
	name := ""
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	return name + "@" + host
}

// ParseLock reads the "Lock Info" block of the error that a held lock causes.
func ParseLock(text string) (l Lock, found bool) {
	_, text, found = strings.Cut(text, "Lock Info:")
	field := func(name string) string {
		m := regexp.MustCompile(`(?m)^\W*` + name + `: *(.*)$`).FindStringSubmatch(text)
		if m == nil {
			return ""
		}
		return strings.TrimSpace(m[1])
	}
	l = Lock{ID: field("ID"), Operation: field("Operation"), Who: field("Who"), Path: field("Path")}
	// A time that cannot be read stays zero, and so proves nothing.
	l.Created, _ = time.Parse("2006-01-02 15:04:05.999999999 -0700 MST", field("Created"))
	return l, found && l.ID != ""
}

// TakenBy reports whether the lock is provably that of a run of this user's
// that started at from and is known to have held it at by. Who alone proves
// little: every job on a CI runner has the same.
func (l Lock) TakenBy(operation string, from, by time.Time) bool {
	return l.Who == Me() && l.Operation == operation && !l.Created.Before(from) && !l.Created.After(by)
}
