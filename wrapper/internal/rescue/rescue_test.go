package rescue

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/sjson"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/plantest"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// failedRun is a run that lost its backend, and a model of that backend which notes each change.
type failedRun struct {
	run  Run
	file string
	// asked is set if the user has asked for the rescue.
	asked bool

	stored *tfstate.State
	lock   *rules.Lock
	// kind is the backend's type, and inGap runs before a locking push.
	kind  string
	inGap func()
	// fails names the step that fails, and quitsAfter the one after which a second interrupt comes.
	fails, quitsAfter string
	steps, announced  []string
	backups           state.BackupDirs
	// away is what the backend answers to a request for the lock, until it is back.
	away      error
	back      time.Time
	interrupt context.Context
}

// newFailedRun is a run from serial 5 that saved t.b as serial 6. Then it made t.c, and two saves failed.
func newFailedRun() *failedRun {
	started := time.Now().Add(-time.Hour)
	return &failedRun{
		run: Run{
			Unfinished: Unfinished{Unsaved: true, Locked: true}, Before: plantest.State(5, "t.a"), Ahead: 2,
			Holder: Holder{Command: "apply", Started: started, HeldAt: started.Add(2 * time.Second)},
		},
		file:   plantest.StateText(8, "t.a", "t.b", "t.c"),
		stored: plantest.State(6, "t.a", "t.b"),
		lock: &rules.Lock{ID: "ours", Who: state.Me(), Operation: "OperationTypeApply",
			Created: started.Add(time.Second)},
		inGap: func() {}, interrupt: context.Background(),
	}
}

func (s *failedRun) step(name string) error {
	s.noteBackup()
	if name == s.fails {
		return errors.New(name + " failed")
	}
	s.steps = append(s.steps, name)
	return nil
}

func (s *failedRun) announce(action, text string) {
	s.announced = append(s.announced, action)
	if strings.HasPrefix(text, "waiting") {
		s.steps = append(s.steps, "wait")
	}
}

// noteBackup adds a step if there is a new backup.
func (s *failedRun) noteBackup() {
	for _, path := range plantest.Must(filepath.Glob(filepath.Join(s.backups[0], "*", "*.tfstate"))) {
		s.steps = append(s.steps, "backup")
		plantest.Must(0, os.Remove(path))
	}
}

func (s *failedRun) AwaitLock(time.Duration) error {
	switch {
	case time.Now().Before(s.back):
		return s.away
	case s.fails == "probe":
		return errors.New("probe failed")
	case s.fails == "answer":
		time.Sleep(time.Minute)
		return errors.New("no answer")
	case s.lock == nil:
		return nil
	}
	text := fmt.Sprintf("Lock Info:\n  ID: %s\n  Operation: %s\n  Who: %s\n  Created: %s",
		s.lock.ID, s.lock.Operation, s.lock.Who, s.lock.Created.UTC())
	return tfcli.Failure{Stderr: text, Errors: []rules.Diagnostic{{Summary: "Error acquiring the state lock", Detail: text}}}
}

func (s *failedRun) Pull() ([]byte, error) {
	if s.stored == nil {
		return nil, nil
	}
	return s.stored.Bytes(), nil
}

func (s *failedRun) Abandoned() bool {
	s.noteBackup()
	return slices.Contains(s.steps, s.quitsAfter)
}

func (s *failedRun) UntilNextInterrupt() context.Context { return s.interrupt }

func (s *failedRun) ForceUnlock(id string) error {
	err := s.step("unlock-" + id)
	if err == nil {
		s.lock = nil
	}
	return err
}

// Push refuses what `terraform state push` does.
func (s *failedRun) Push(data []byte, lock bool) (pushed state.Pushed, err error) {
	step := "push-past"
	if lock {
		step = "push"
		if s.inGap(); s.lock != nil {
			return pushed, errors.New("it is locked")
		}
	}
	next := plantest.Must(tfstate.Parse(data))
	if len(s.stored.Objects()) > 0 && next.Lineage != "" &&
		(next.Lineage != s.stored.Lineage || next.Serial <= s.stored.Serial) {
		return pushed, errors.New("it is not newer")
	}
	if err = s.step(step); err == nil {
		pushed, s.stored = state.Pushed{Over: uint64(s.next() - 1), Known: true}, next
	}
	return pushed, err
}

// leave writes the run's file, and returns its record.
func (s *failedRun) leave(t *testing.T) (*Rescuer, *Record) {
	s.backups = state.BackupDirs{t.TempDir()}
	x := &Rescuer{
		tf: &tfcli.Client{Options: tfcli.Options{Dir: config.Dir{Root: t.TempDir()}}},
		store: &state.Store{
			Location: state.Location{Backend: s.kind}, Terraform: s, Encrypted: func() bool { return false },
		},
		interrupts: s, announce: s.announce,
	}
	if s.fails != "backup" {
		x.store.Backups = s.backups
	}
	if s.file == "" {
		return x, newRecord(s.run, nil)
	}
	writeErrored(t, x.tf.Dir, s.file)
	return x, newRecord(s.run, []byte(s.file))
}

func writeErrored(t *testing.T, dir config.Dir, text string) {
	if err := os.WriteFile(dir.Path(config.ErroredFile), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestRescueOnlyWithProof(t *testing.T) {
	const underLock, withoutLock = "backup push-past unlock-ours", "backup push"
	stores := func(serial int, objects ...string) func(*failedRun) {
		return func(s *failedRun) { s.stored = plantest.State(serial, objects...) }
	}
	colleagueWrites := func(s *failedRun) { s.inGap = func() { stores(s.next(), "t.theirs")(s) } }
	lockGone := func(s *failedRun) { s.lock = nil }
	needsID := func(s *failedRun) { s.kind = "azurerm" }
	uncounted := func(s *failedRun) { s.run.Ahead = 0 }
	fails := func(step string) func(*failedRun) { return func(s *failedRun) { s.fails = step } }
	onlyLocked := func(s *failedRun) { s.file, s.run.Unsaved = "", false }
	firstState := func(s *failedRun) {
		s.stored, s.run.Before = nil, nil
		s.file = strings.Replace(s.file, `"lineage": "`+plantest.State(1).Lineage, `"lineage": "`, 1)
	}
	// The run's file has another value for t.a, which it refreshed or, if that is among begun, changed.
	changesA := func(begun ...tfplan.Change) func(*failedRun) {
		return func(s *failedRun) { s.file, s.run.Begun = plantest.StateText(8, "t.a v=ours", "t.b", "t.c"), begun }
	}
	update, replace := tfplan.Change{Address: "t.a", Action: tfplan.Update}, tfplan.Change{Address: "t.a", Action: tfplan.Replace}
	create := tfplan.Change{Address: "t.c", Action: tfplan.Create}
	asked := func(s *failedRun) { s.asked = true }
	deletesA := func(s *failedRun) {
		s.file, s.run.Begun = plantest.StateText(8, "t.b", "t.c"), []tfplan.Change{{Address: "t.a", Action: tfplan.Delete}}
	}
	output := func(value string) func(*failedRun) {
		return func(s *failedRun) {
			s.stored = plantest.Must(tfstate.ParseText(withOutput(string(s.stored.Bytes()), value)))
		}
	}
	otherLineage := func(s *failedRun) {
		s.stored = plantest.Must(tfstate.Parse(plantest.Must(sjson.SetBytes(s.stored.Bytes(), "lineage", "other"))))
	}
	type all = []func(*failedRun)
	for name, c := range map[string]struct {
		changes all
		steps   string
		why     string
	}{
		"under its own lock":         {nil, underLock, ""},
		"the lock's id is needed":    {all{needsID}, "backup unlock-ours push", ""},
		"the lock is gone":           {all{lockGone}, withoutLock, ""},
		"it never wrote":             {all{lockGone, uncounted, stores(5, "t.a v=unrefreshed")}, withoutLock, ""},
		"uncounted saves, locked":    {all{uncounted}, "", "could not be counted"},
		"other errors among them":    {all{func(s *failedRun) { s.run.Ahead, s.run.Inexact = 3, true }, asked}, underLock, ""},
		"uncounted saves, asked":     {all{uncounted, asked}, underLock, ""},
		"an output past the lock":    {all{stores(6, "t.a", "t.b"), output("theirs"), asked}, "", "output.o"},
		"the run's own output":       {all{output("ours"), func(s *failedRun) { s.file = withOutput(s.file, "ours") }}, underLock, ""},
		"an output not yet saved":    {all{func(s *failedRun) { s.file = withOutput(s.file, "ours") }}, underLock, ""},
		"what it saved is removed":   {all{stores(7, "t.a"), asked}, "", "serial 7"},
		"an update at its serial":    {all{stores(6, "t.a v=theirs", "t.b"), asked}, "", "t.a"},
		"a value that was null":      {all{changesA(update), stores(6, "t.a v=", "t.b")}, underLock, ""},
		"drift in what it deleted":   {all{deletesA, stores(6, "t.a v=drifted", "t.b")}, underLock, ""},
		"a first state":              {all{firstState, lockGone}, "push", ""},
		"only the lock is left":      {all{onlyLocked}, "unlock-ours", ""},
		"the last save had landed":   {all{stores(8, "t.a", "t.b", "t.c")}, "unlock-ours", ""},
		"drift in what it updated":   {all{changesA(update), stores(6, "t.a v=drifted", "t.b")}, "", "as drift"},
		"that drift, asked":          {all{changesA(update), stores(6, "t.a v=drifted", "t.b"), asked}, underLock, ""},
		"uncounted saves, no lock":   {all{uncounted, lockGone}, "", "moved on"},
		"one write since, no lock":   {all{lockGone, stores(7, "t.a", "t.b v=theirs")}, "", "moved on"},
		"a destroy since, no lock":   {all{lockGone, stores(7)}, "", "moved on"},
		"the count was too low":      {all{lockGone, stores(6, "t.a", "t.theirs")}, "", "t.theirs"},
		"an update past the lock":    {all{stores(7, "t.a v=theirs", "t.b")}, "", "t.a"},
		"a taint past the lock":      {all{stores(7, "t.a tainted", "t.b")}, "", "t.a"},
		"the same create past it":    {all{stores(7, "t.a", "t.b", "t.c id=theirs")}, "", "t.c"},
		"many writes past the lock":  {all{stores(8, "t.a", "t.b v=theirs")}, "", "moved on"},
		"a destroy past the lock":    {all{changesA(update), stores(7)}, "", "t.a"},
		"an update not yet saved":    {all{changesA(update)}, underLock, ""},
		"half a replacement":         {all{changesA(replace), stores(6, "t.b")}, underLock, ""},
		"an update of what drifted":  {all{changesA(create), stores(7, "t.a v=theirs", "t.b")}, "", "t.a"},
		"a refresh not yet saved":    {all{changesA(create)}, underLock, ""},
		"changes that are not known": {all{changesA()}, underLock, ""},
		"the state was deleted":      {all{func(s *failedRun) { s.stored = nil }}, "", "no longer has"},
		"another lineage":            {all{otherLineage}, "", "another lineage"},
		"a later lock":               {all{func(s *failedRun) { s.lock.Created = time.Now() }}, "", "not provably"},
		"a later lock, and no file": {all{onlyLocked, func(s *failedRun) { s.lock.Created = time.Now() }}, "",
			"not provably"},
		"a lock that it let go of": {all{func(s *failedRun) { s.run.Locked = false }}, "", "not provably"},
		"a plan's lock": {all{func(s *failedRun) { s.lock.Operation = "OperationTypePlan" }}, "",
			"not provably"},
		"the holder is unknown":     {all{fails("probe")}, "", "probe failed"},
		"no backup":                 {all{fails("backup")}, "", "cannot back up"},
		"a refused push":            {all{fails("push-past")}, "backup", "cannot save"},
		"a refused unlock":          {all{needsID, fails("unlock-ours")}, "backup", "cannot release"},
		"a write in the gap":        {all{needsID, colleagueWrites}, "backup unlock-ours", "not newer"},
		"a write in the gap, no id": {all{lockGone, colleagueWrites}, "backup", "not newer"},
		"two first states":          {all{firstState, lockGone, colleagueWrites}, "", "not newer"},
		"the file was never written": {all{func(s *failedRun) { s.file, s.run.Unwritten = "", true }}, "",
			"there is no"},
		"the file is cut short": {all{func(s *failedRun) { s.file = s.file[:40] }}, "", "cut short"},
		"a second interrupt":    {all{func(s *failedRun) { s.quitsAfter = "backup" }}, "backup", "interrupted"},
	} {
		s := newFailedRun()
		for _, change := range c.changes {
			change(s)
		}
		x, record := s.leave(t)
		if record.manual = s.asked; s.asked {
			found, _ := x.Preview(record)
			record.Accepted = found.Caveat
		}
		err := x.Rescue(record)
		steps := strings.Join(s.steps, " ")
		if steps != c.steps || (err == nil) != (c.why == "") || err != nil && !strings.Contains(err.Error(), c.why) {
			t.Errorf("%s: got %q, %v; want %q, %q", name, steps, err, c.steps, c.why)
		}
		if kept := x.tf.Dir.ErroredState() != nil; kept != (s.file != "" && c.why != "") || record.Any() != (c.why != "") {
			t.Errorf("%s: the file is kept: %t; left: %+v", name, kept, record.Unfinished)
		}
		if err == nil && s.file != "" && len(differences(contentOf(s.stored), contentOf(plantest.Must(tfstate.ParseText(s.file))))) > 0 {
			t.Errorf("%s: the backend has %s", name, s.stored.Bytes())
		}
	}
}

func withOutput(state, value string) string {
	return strings.Replace(state, `"outputs": {}`, `"outputs": {"o": {"value": "`+value+`"}}`, 1)
}

func (s *failedRun) next() int {
	if s.stored == nil {
		return 1
	}
	return int(s.stored.Serial) + 1
}

func TestOnlyTheRunsOwnFileIsPushed(t *testing.T) {
	s := newFailedRun()
	x, record := s.leave(t)
	writeErrored(t, x.tf.Dir, plantest.StateText(9, "t.a", "t.b", "t.other"))
	for _, r := range []*Record{record, nil} {
		if err := x.Rescue(r); !errors.Is(err, ErrUnproven) || len(s.steps) > 0 {
			t.Errorf("got %v after %q", err, s.steps)
		}
	}
}

func TestAnOlderFileIsNotTheStateThatWasPrinted(t *testing.T) {
	s := newFailedRun()
	s.file, s.run.Unwritten, s.stored = "", true, s.run.Before
	x, record := s.leave(t)
	record.manual = true
	writeErrored(t, x.tf.Dir, plantest.StateText(3, "t.old"))
	if err := x.Rescue(record); !errors.Is(err, ErrUnproven) || len(s.steps) > 0 {
		t.Errorf("got %v after %q", err, s.steps)
	}
	writeErrored(t, x.tf.Dir, plantest.StateText(6, "t.a", "t.b"))
	if err := x.Rescue(record); err != nil || !slices.Contains(s.announced, "pushed") {
		t.Error(err)
	}
}

// The rescue's own unlock lands though it fails, and a run that has waited from the start gets the lock.
func TestALockIsNotTakenForTheOneThatWasProved(t *testing.T) {
	s := newFailedRun()
	s.fails = "unlock-ours"
	x, record := s.leave(t)
	if err := x.Rescue(record); err == nil {
		t.Fatal("the unlock did not fail")
	}
	s.lock.ID = "theirs"
	if err := x.Rescue(record); !errors.Is(err, ErrUnproven) || s.lock == nil {
		t.Fatalf("got %v after %q", err, s.steps)
	}
	s.lock.ID, s.fails = "ours", ""
	if err := x.Rescue(record); !record.Released || !slices.Contains(s.steps, "unlock-ours") {
		t.Error(err)
	}
}

func TestARescueWaitsAMinuteForItsBackend(t *testing.T) {
	busy, refused := errors.New("HTTP error: 503"), errors.New("dial tcp 127.0.0.1:1: connect: connection refused")
	const rescued, never = "wait backup push-past unlock-ours", time.Hour
	for name, c := range map[string]struct {
		away                      error
		unreported                bool
		lasts, interruptAt, takes time.Duration
		steps, why                string
	}{
		"a brief outage":         {busy, false, 8 * time.Second, never, 8 * time.Second, rescued, ""},
		"a restart":              {refused, false, 8 * time.Second, never, 8 * time.Second, rescued, ""},
		"a session's end":        {errSessionAlive, false, 36 * time.Second, never, 36 * time.Second, rescued, ""},
		"a long outage":          {busy, false, never, never, maxWait + interval, "wait", "waited a minute"},
		"an interrupt":           {busy, false, never, 5 * time.Second, 5 * time.Second, "wait", "interrupted"},
		"dead credentials":       {errors.New("HTTP error: 401"), false, never, never, 0, "", "401"},
		"it was never connected": {refused, true, never, never, 0, "", "refused"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, began := newFailedRun(), time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), c.interruptAt)
			defer cancel()
			s.away, s.back, s.interrupt, s.run.Unreported = c.away, began.Add(c.lasts), ctx, c.unreported
			x, record := s.leave(t)
			err := x.Rescue(record)
			if steps := strings.Join(s.steps, " "); steps != c.steps || time.Since(began) != c.takes ||
				(err == nil) != (c.why == "") || err != nil && !strings.Contains(err.Error(), c.why) {
				t.Errorf("%s: got %q and %v after %s", name, steps, err, time.Since(began))
			}
		})
	}
}

func TestWhatWasReadUnderTheLockIsProofLater(t *testing.T) {
	s := newFailedRun()
	s.run.Ahead, s.kind, s.fails = 0, "azurerm", "push"
	x, record := s.leave(t)
	record.manual = true
	record.Accepted = plantest.Must(x.Preview(record)).Caveat
	if err := x.Rescue(record); err == nil || record.Locked {
		t.Fatalf("got %v, and left %+v", err, record.Unfinished)
	}
	s.fails = ""
	if err := x.Rescue(record); err != nil || !slices.Contains(s.announced, "pushed") {
		t.Error(err)
	}
}

func TestARecordIsForOneFileAndOneBackend(t *testing.T) {
	s, dir, backups := newFailedRun(), config.Dir{Root: t.TempDir()}, state.BackupDirs{t.TempDir()}
	rescuer := func(workspace, conf string, env ...string) *Rescuer {
		return &Rescuer{
			tf:    &tfcli.Client{Options: tfcli.Options{Dir: dir, Env: env}},
			store: &state.Store{Location: state.Location{Backend: "http", Workspace: workspace, Config: conf}, Backups: backups},
		}
	}
	s.file = plantest.StateText(8, "t.a id=a-secret")
	s.run.Before = plantest.State(5, "t.a id=a-secret-too")
	writeErrored(t, dir, s.file)
	made := plantest.Must(rescuer("default", `{"password": "old"}`).NewRecord(s.run))
	if kept := string(plantest.Must(os.ReadFile(made.path))); strings.Contains(kept, "secret") {
		t.Errorf("the record holds a value: %s", kept)
	}
	if r, err := rescuer("default", `{"password": "new"}`).FindRecord(); r == nil || r.Written != 6 ||
		!r.HeldAt.Equal(s.run.HeldAt) {
		t.Errorf("with new credentials the record is %+v, %v", r, err)
	}
	for name, k := range map[string]*Rescuer{
		"workspace": rescuer("other", ""), "setting": rescuer("default", `{"key": "x"}`),
		"variable": rescuer("default", "", "TF_HTTP_ADDRESS=x"),
	} {
		if plantest.Must(k.FindRecord()) != nil {
			t.Errorf("the record counts with another %s", name)
		}
	}
	writeErrored(t, dir, s.file+"\n")
	if plantest.Must(rescuer("default", "").FindRecord()) != nil {
		t.Error("the record counts for another file")
	}
}

func TestTheWaitForASilentBackendIsAnnounced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := newFailedRun(), time.Now()
		s.fails = "answer"
		x, record := s.leave(t)
		after := make(chan time.Duration, 1)
		x.announce = func(_, _ string) { after <- time.Since(began) }
		if err := x.Rescue(record); err == nil || len(after) == 0 || <-after != silence {
			t.Errorf("got %v, and no timely word of the wait", err)
		}
	})
}

func TestALockThatEndsWithItsSessionIsNeverOurs(t *testing.T) {
	x, _ := newFailedRun().leave(t)
	for backend, described := range map[string]bool{"s3": true, "consul": false, "pg": false} {
		x.store.Backend = backend
		lock, err := x.holder()
		if (lock != nil) != described || errors.Is(err, ErrUnproven) == described {
			t.Errorf("%s: got %v, %v", backend, lock, err)
		}
	}
}

func TestNoRescueOfARunWithoutTheLock(t *testing.T) {
	s := newFailedRun()
	x, record := s.leave(t)
	x.store.Unwritable = errors.New("-lock=false is set")
	if err := x.Rescue(record); !errors.Is(err, x.store.Unwritable) || len(s.steps) > 0 {
		t.Errorf("got %v after %q", err, s.steps)
	}
}

func TestNoPushInPlaceOfTheFileThatStateNames(t *testing.T) {
	s := newFailedRun()
	x, record := s.leave(t)
	x.store.Undecryptable = errors.New("-state is set")
	if err := x.Rescue(record); err == nil || len(s.steps) > 0 || x.tf.Dir.ErroredState() == nil {
		t.Errorf("got %v after %q", err, s.steps)
	}
}

func TestOnlyTheCaveatThatWasShownIsAccepted(t *testing.T) {
	s := newFailedRun()
	s.run.Ahead = 0
	x, record := s.leave(t)
	for _, record.Accepted = range []string{"", "an earlier one"} {
		record.manual = true
		if err := x.Rescue(record); !errors.Is(err, ErrUnproven) || len(s.steps) > 0 {
			t.Errorf("got %v after %q", err, s.steps)
		}
	}
}

func TestTheRecordThatMatchesTheLockIsFound(t *testing.T) {
	s := newFailedRun()
	s.file, s.run.Unsaved = "", false
	x, _ := s.leave(t)
	later := s.run
	later.Started, later.HeldAt = time.Now(), time.Now()
	plantest.Must(x.NewRecord(s.run))
	plantest.Must(x.NewRecord(later))
	if r := plantest.Must(x.FindRecord()); !r.Matches(*s.lock) {
		t.Errorf("got the run from %s", r.Started)
	}
}
