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

// ProbeOperation is the Operation of the lock that tfmend asks for to learn who holds the state.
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

// ParseLock reads the error that a held lock causes. found is false unless the error describes the holder.
// The pg backend, and the http backend before Terraform 1.15, describe the lock that was asked for instead.
func ParseLock(text string) (l Lock, found bool) {
	cause, info, _ := strings.Cut(text, "Lock Info:")
	field := func(name string) string {
		m := regexp.MustCompile(`(?m)^\W*` + name + `: *(.*)$`).FindStringSubmatch(info)
		if m == nil {
			return ""
		}
		return strings.TrimSpace(m[1])
	}
	l = Lock{ID: field("ID"), Operation: field("Operation"), Who: field("Who"), Path: field("Path")}
	// The time ends with its zone's name, which says no more than the offset.
	// A time that cannot be read stays zero, and so proves nothing.
	if words := strings.Fields(field("Created")); len(words) >= 3 {
		l.Created, _ = time.Parse("2006-01-02 15:04:05.999999999 -0700", strings.Join(words[:3], " "))
	}

	cause = strings.Join(strings.Fields(strings.ReplaceAll(cause, "│", "")), " ")
	onPG := strings.Contains(cause, "Workspace is already locked") || strings.Contains(cause, "for workspace creation")
	onOldHTTP := strings.Contains(cause, "HTTP remote state already locked") && !strings.Contains(cause, "ID="+l.ID)
	if l.ID == "" || onPG || onOldHTTP {
		return Lock{}, false
	}
	return l, true
}

// TakenBy reports whether the lock is provably that of a run which started at from and is known to have held
// the lock at by. Only one run holds the lock at a time, so one that was taken in between and is still held is that
// run's. Who alone proves little: every job on a CI runner has the same.
func (l Lock) TakenBy(who, operation string, from, by time.Time) bool {
	inTime := !l.Created.IsZero() && !l.Created.Before(from) && !l.Created.After(by)
	// GitLab keeps only the id, its own name for the user, and the time at which it granted the lock.
	// It repeats the operation of whoever asks.
	onGitLab := l.Operation == ProbeOperation && !strings.Contains(l.Who, "@")
	return inTime && (onGitLab || l.Who == who && l.Operation == operation)
}

// LockEndsWithSession reports whether the backend frees a lock when its holder's connection ends.
// A run that has ended holds no lock there.
func (l Location) LockEndsWithSession() bool { return l.Backend == "pg" || l.Backend == "consul" }
