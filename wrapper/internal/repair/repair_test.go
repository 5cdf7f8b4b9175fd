package repair

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/plantest"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

func TestNothingIsWrittenWithoutTheLockOrBesideStateOut(t *testing.T) {
	supervisor := proc.NewSupervisor()
	for flag, want := range map[string]string{"lock=true": "", "lock=false": "only under the lock", "state-out=other": "two files"} {
		dir := t.TempDir()
		plantest.Must(0, os.WriteFile(filepath.Join(dir, "terraform.tfstate"), []byte(plantest.StateText(1)), 0o600))
		name, value, _ := strings.Cut(flag, "=")
		tf := tfcli.New(tfcli.Options{Dir: config.FindDir(dir, ""), Supervisor: supervisor})
		k := Open(tf, config.Flags{}.With(name, value), &state.Scratch{Backups: state.BackupDirs{t.TempDir()}})
		snap, err := k.Read()
		if err == nil {
			_, err = Save(k, snap)
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("-%s: got %v", flag, err)
		}
	}
}

func TestABackendIsTheSameWithOtherCredentials(t *testing.T) {
	worked := state.Location{Backend: "s3", Workspace: "dev", Config: `{"key": "dev", "token": "dead", "endpoints": {"s3": "a"}, "conn_str": "postgres://u:dead@h/one"}`}
	for _, c := range []struct {
		from, to string
		same     bool
	}{{"dead", "live", true}, {`{"key"`, `{"prefix": null, "max_retries": 3, "profile": "p", "key"`, true}, {`"dev"`, `"prod"`, false}, {`"a"`, `"b"`, false}, {"/one", "/two", false}} {
		now := worked
		now.Config = strings.ReplaceAll(worked.Config, c.from, c.to)
		if err := worked.CheckSame(now); (err == nil) != c.same {
			t.Errorf("%s: got %v", now.Config, err)
		}
	}
	for _, now := range []state.Location{{Backend: "s3", Workspace: "prod"}, {Backend: "gcs", Workspace: "dev"}} {
		if now.Config = worked.Config; worked.CheckSame(now) == nil {
			t.Errorf("%s passed for %s", now, worked)
		}
	}
}

func TestDamageIsMended(t *testing.T) {
	const release = "helm_release.a v=old"
	for name, c := range map[string]struct {
		damage           Damage
		did, before, now string
		want             string
	}{
		"a failed update":          {Damage{}, "updating helm_release.a", release, "helm_release.a v=new", release},
		"one that a refresh mends": {Damage{}, "updating t.a", "t.a v=old", "t.a v=new", "t.a v=new"},
		"the same after an expiry": {Damage{CredentialsDied: true}, "updating t.a", "t.a v=old", "t.a v=new", "t.a v=old"},
		"gone, with a dead token":  {Damage{CredentialsDied: true}, "deleted helm_release.a; deleted t.b", release + "; t.b", "", release},
		"gone, with a live one":    {Damage{}, "deleted helm_release.a", release, "", ""},
		"forgotten":                {Damage{CredentialsDied: true, Approved: plantest.Changes("forget helm_release.a")}, "", release, "", ""},
		"kept, and not whole":      {Damage{NotWhole: []string{"t.a"}}, "", "t.a", "t.a", "t.a tainted"},
	} {
		c.damage.Before, c.damage.Progress = plantest.State(1, plantest.List(c.before)...), plantest.Progress(plantest.List(c.did)...)
		now, want := plantest.State(2, plantest.List(c.now)...), plantest.State(2, plantest.List(c.want)...)
		c.damage.Repair(now, rules.Set{}, false)
		got := plantest.Must(tfstate.Parse(now.Bytes()))
		if !slices.EqualFunc(got.Objects(), want.Objects(), func(a, b *tfstate.Object) bool { return a.SameValues(b) && a.Tainted() == b.Tainted() }) {
			t.Errorf("%s: got %s", name, got.Bytes())
		}
	}
	other := plantest.State(2)
	other.Lineage = "other"
	if edits := (Damage{Before: plantest.State(1, release), Progress: plantest.Progress(), CredentialsDied: true}).Repair(other, rules.Set{}, false); edits != nil {
		t.Errorf("another lineage got %v", edits)
	}
}
