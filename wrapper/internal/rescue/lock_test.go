package rescue

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"tfmend/rules"
	"tfmend/wrapper/internal/plantest"
	"tfmend/wrapper/internal/state"
)

func TestWhoseLockItIs(t *testing.T) {
	const me, apply, probe = "me@here", rules.OperationApply, state.ProbeOperation
	from := time.Now()
	during, by := from.Add(time.Second), from.Add(2*time.Second)
	sure, doubtful, neverSeen := Holder{HeldAt: by}, Holder{AskedBy: by, GrantedBy: by}, Holder{AskedBy: by}
	lock := func(who, operation string, created time.Time) rules.Lock {
		return rules.Lock{ID: "id", Who: who, Operation: operation, Created: created}
	}
	for name, c := range map[string]struct {
		run   Holder
		lock  rules.Lock
		other error
		want  bool
	}{
		"the run's":                     {sure, lock(me, apply, during), nil, true},
		"the run's, on GitLab":          {sure, lock("bot", probe, during), nil, true},
		"an import's":                   {Holder{Command: "import", HeldAt: by}, lock(me, rules.OperationImport, during), nil, true},
		"a plan's":                      {sure, lock(me, rules.OperationPlan, during), nil, false},
		"a colleague's":                 {sure, lock("you@here", apply, during), nil, false},
		"a colleague's untaint":         {sure, lock("you@here", probe, during), nil, false},
		"a bare name's":                 {sure, lock("bot", apply, during), nil, false},
		"an earlier one":                {sure, lock(me, apply, from.Add(-1)), nil, false},
		"a later one":                   {sure, lock(me, apply, by.Add(1)), nil, false},
		"a later one on GitLab":         {sure, lock("bot", probe, by.Add(1)), nil, false},
		"in doubt, and alone":           {doubtful, lock(me, apply, during), nil, true},
		"in doubt, and not alone":       {doubtful, lock(me, apply, during), errors.New("process 7"), false},
		"in doubt, and later":           {doubtful, lock(me, apply, by.Add(1)), nil, false},
		"in doubt, on GitLab":           {doubtful, lock("bot", probe, during), nil, true},
		"never seen at work":            {neverSeen, lock(me, apply, during), nil, true},
		"never seen at work, on GitLab": {neverSeen, lock("bot", probe, during), nil, false},
		"in doubt, in an older record":  {Holder{}, lock(me, apply, during), nil, false},
	} {
		c.run.Started = from
		r := lockEvidence{Holder: c.run, Who: me, otherAlive: c.other}
		if err := r.checkLock(c.lock, true); (err == nil) != c.want {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestThisProcessIsListed(t *testing.T) {
	if !slices.ContainsFunc(plantest.Must(listProcesses()), func(p process) bool {
		return p.pid == os.Getpid() && p.parent == os.Getppid() && p.name != "" && p.started.Before(time.Now())
	}) {
		t.Error("it is not")
	}
}

func TestOnlyARunOnAnotherStateCannotHoldTheLock(t *testing.T) {
	ours := state.Location{Backend: "s3", Config: `{"bucket": "b", "key": "app", "region": "one"}`}
	for _, c := range []struct {
		args    []string
		backend string
		want    bool
	}{
		{[]string{"-chdir=x", "apply"}, `"type": "s3", "config": {"bucket": "b", "key": "app", "region": "two"}`, true},
		{[]string{"apply", "gone.tfplan"}, `"type": "s3", "config": {"bucket": "b", "key": null}`, true},
		{[]string{"plan"}, `"type": `, true},
		{[]string{"plan"}, `"type": "s3", "config": {"bucket": "b", "key": "db"}`, false},
		{[]string{"plan"}, `"type": "http"`, false},
		{[]string{"mend", "exec"}, `"type": "s3"`, false},
	} {
		data := t.TempDir()
		plantest.Must(0, os.WriteFile(filepath.Join(data, "terraform.tfstate"), []byte(`{"backend": {`+c.backend+`}}`), 0o600))
		if (invocation{c.args, t.TempDir(), data}).mayLock(ours) != c.want {
			t.Errorf("%q with %s: want %t", c.args, c.backend, c.want)
		}
	}
}
