package rules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tfmend/internal/lazy"
)

// stateLocked is the rule for a state whose lock another run holds. It only explains: an old lock may belong to a
// long apply, and nothing on this machine can tell whether a job elsewhere is still running. A team may know that
// its locks are brief, and retry by a rule of its own.
var stateLocked = Rule{Name: StateLocked, match: lockRefused, advice: lockAdvice, overridable: true}

var (
	lockHeading = contains(`(?i)^(error:? )?(error (acquiring the state lock|locking (\w+ )?state)|` +
		`error loading state: failed to lock)`)
	lockHeld = contains(
		`(?i)Lock Info:|already locked|ConditionalCheckFailed|PreconditionFailed|conditionNotMet`,
		// The consul backend has no words for a lock whose description is missing.
		`Error message:\s*(\w+ acquires a state lock|$)`,
	)

	// The operating system, PostgreSQL and Consul free a lock whose process has gone.
	lockEndsByItself = contains(`resource temporarily unavailable|another process has locked|consul session:`)
	lockedOnPG       = contains(`Workspace is already locked|Already locked for workspace creation`)
)

// lockRefused reports whether Terraform failed to lock the state because it was locked already.
// Some backends add a lock's description to any failure, so the cause is checked too.
func lockRefused(m message) bool {
	if m.address != "" || !lockHeading(m) || !lockHeld(m) {
		return false
	}
	cause := m.beforeLockInfo()
	return !credentialsRefused(cause) && !backendDown(cause)
}

// LockRefused reports whether the error says that another run holds the state lock.
func LockRefused(d Diagnostic) bool { return lockRefused(normalise(d)) }

func lockAdvice(m message) string {
	advice := "another run holds the state lock, and the error does not say whose it is"
	lock, described := ParseLock(m.text)
	if described {
		advice = lock.Describe(time.Now())
	}
	advice += "; tfmend leaves the lock alone. "
	if lockEndsByItself(m) || lockedOnPG(m) {
		return advice + "This backend frees a lock when its run ends, so wait for that run, as -lock-timeout=10m does"
	}
	advice += "If that run is under way, wait for it, as -lock-timeout=10m does. " +
		"Before you release the lock by hand, check that the run has ended"
	if lock.Operation != OperationPlan {
		advice += ", and look in its log for an errored.tfstate to push " +
			"and for resources that it created and did not save"
	}
	return advice
}

// Lock describes who holds a state's lock, in Terraform's own fields.
type Lock struct {
	ID, Operation, Who, Path string
	// Created is when the holder first asked for the lock, which may be long before it got it.
	Created time.Time
}

// The values of [Lock.Operation] that watched commands send. A destroy locks as an apply.
const (
	OperationPlan    = "OperationTypePlan"
	OperationApply   = "OperationTypeApply"
	OperationRefresh = "OperationTypeRefresh"
	// OperationImport is that of `terraform console` too.
	OperationImport = "OperationTypeInvalid"
)

// Anonymous reports whether the backend has kept only the lock's id, an account's name and the time at which it
// granted the lock. GitLab does so, and fills in the other fields from the request that it refuses.
func (l Lock) Anonymous() bool { return !strings.Contains(l.Who, "@") }

// Describe says who took the lock, when and for what.
func (l Lock) Describe(now time.Time) string {
	text := "the lock " + plainName(l.ID) + " was taken"
	if l.Who != "" {
		text += " by " + plainName(l.Who)
	}
	if !l.Created.IsZero() {
		text += fmt.Sprintf(" %s (%s)", ago(now.Sub(l.Created)), l.Created.UTC().Format(time.RFC3339))
	}
	if l.Anonymous() {
		return text
	}
	return text + map[string]string{
		OperationPlan:    ", for a plan, which changes nothing",
		OperationApply:   ", for an apply or a destroy",
		OperationRefresh: ", for a refresh",
		OperationImport:  ", for an import or a console",
	}[l.Operation]
}

var notInName = lazy.Regexp(`[^\pL\pN@._\\/$+ -]`)

// plainName keeps a name, which whoever took the lock chose, short and free of anything that a shell or a log reads.
func plainName(name string) string {
	return fmt.Sprintf("%.100s", notInName().ReplaceAllString(name, "?"))
}

func ago(age time.Duration) string {
	switch {
	case age < 2*time.Minute:
		return "moments ago"
	case age < 2*time.Hour:
		return fmt.Sprintf("%d minutes ago", age/time.Minute)
	case age < 48*time.Hour:
		return fmt.Sprintf("%d hours ago", age/time.Hour)
	default:
		return fmt.Sprintf("%d days ago", age/(24*time.Hour))
	}
}

var (
	lockField   = lazy.Regexp(`(?:^| )(ID|Path|Operation|Who|Version|Created|Info):`)
	oldHTTPLock = lazy.Regexp(`HTTP remote state already locked(?:: ID=(\S+))?`)
)

// ParseLock reads the error that a held lock causes, however its lines were broken. found is false unless the error
// describes the holder. The pg backend, and the http backend before Terraform 1.15, describe the caller instead.
func ParseLock(text string) (l Lock, found bool) {
	cause, info, _ := strings.Cut(strings.Join(strings.Fields(strings.ReplaceAll(text, "│", "")), " "), "Lock Info:")
	info, _, _ = strings.Cut(info, " acquires a state lock")
	names, values := lockField().FindAllStringSubmatch(info, -1), lockField().Split(info, -1)
	field := map[string]string{}
	for i, name := range slices.Backward(names) { // the first of a name wins, since Info can hold anything
		field[name[1]] = strings.TrimSpace(values[i+1])
	}
	l = Lock{ID: field["ID"], Operation: field["Operation"], Who: field["Who"], Path: field["Path"]}
	// The time ends with its zone's name, which says no more than the offset.
	// A time that cannot be read stays zero, and so proves nothing.
	if words := strings.Fields(field["Created"]); len(words) >= 3 {
		l.Created, _ = time.Parse("2006-01-02 15:04:05.999999999 -0700", strings.Join(words[:3], " "))
	}
	onHTTP := oldHTTPLock().FindStringSubmatch(cause)
	if l.ID == "" || lockedOnPG(message{text: cause}) || onHTTP != nil && onHTTP[1] != l.ID {
		return Lock{}, false
	}
	return l, true
}

// BackendDown reports whether a backend's error is one that waiting may end. refused is set if it took no
// connection at all, which is how a restart looks, and a wrong address too.
func BackendDown(text string) (down, refused bool) {
	m := normalise(Diagnostic{Summary: text}).beforeLockInfo()
	return backendDown(m), nobodyListens(m)
}

func backendDown(m message) bool {
	return connectionBroke(m) || requestTimedOut(m) || serverBusy(m) || nobodyListens(m) || backendGaveUp(m)
}

func credentialsRefused(m message) bool { return expired(m) || suspected(m) }

var (
	nobodyListens = says(`connection refused|actively refused`)
	// The http backend drops the status that it has retried, and azurerm and pg have words of their own.
	backendGaveUp = says(
		`giving up after \d+ attempt`, `HTTP response was nil`,
		`the database system is (starting up|shutting down|in recovery)`,
	)
)
