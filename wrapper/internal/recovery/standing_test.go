package recovery

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"tfmend/wrapper/internal/inputs"
	"tfmend/wrapper/internal/plantest"
	"tfmend/wrapper/internal/recovery/remainder"
	"tfmend/wrapper/internal/trace"
	"tfmend/wrapper/internal/workdir"
)

const cloudConfig = `
variable "key" {}
variable "size" {}
locals { nonce = uuid() }
data "cloud_login" "me" {}
provider "cloud" {
  token    = data.cloud_login.me.token
  password = var.key
  host     = data.cloud_login.me.host
}
locals { now = timestamp() }
data "cloud_image" "late" { tag = data.cloud_login.me.tag }
resource "cloud_thing" "early" { at = [local.now, plantimestamp(), timestamp()] }
resource "cloud_thing" "late" { at = [local.now, plantimestamp(), timestamp()] }
resource "cloud_thing" "plain" { tag = data.cloud_login.me.tag }
resource "cloud_thing" "token" { value = data.cloud_login.me.token }
resource "cloud_thing" "key" { value = var.key }
resource "cloud_thing" "first" { value = local.nonce }
resource "cloud_thing" "second" { value = local.nonce }
`

func sourcesOf(text string) workdir.Sources {
	sources := workdir.Sources{}
	sources.Add("", "main.tf", []byte(text))
	return sources
}

// standingOf returns where an apply of cloudConfig stands after these steps, with these objects stored.
func standingOf(plan, steps string, objects ...string) standing {
	s := standing{attempt: failedApply(steps), approved: plantest.Changes(plantest.List(plan)...)}
	s.variables = &inputs.Approved{}
	s.stored.State, s.config = plantest.State(1, objects...), plantest.Must(trace.Load(sourcesOf(cloudConfig)))
	s.ledger = plantest.Must(remainder.Reckon(s.approved, remainder.Facts{Progress: s.attempt.Progress, Before: s.stored.State, Now: s.stored.State}))
	return s
}

func wantError(t *testing.T, what string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", what, err, want)
	}
}

func TestWitnessesTellAnotherPlace(t *testing.T) {
	s := standingOf("update cloud_thing.plain; delete cloud_thing.doomed", "updating cloud_thing.plain",
		"cloud_thing.plain arn=p", "cloud_thing.doomed arn=d", "cloud_thing.named", "cloud_thing.half arn=h tainted",
		"cloud_thing.a arn=a", "cloud_thing.b arn=b", "other_thing.c arn=c")
	w := chooseWitnesses(s)
	if got := w.addresses(); !slices.Equal(got, []string{"cloud_thing.a", "cloud_thing.b", "cloud_thing.named"}) {
		t.Errorf("the witnesses are %q", got)
	}
	for seen, want := range map[string]string{
		"cloud_thing.a arn=a; cloud_thing.b arn=b": "",
		"cloud_thing.b arn=b":                      "",
		"":                                         "cannot be found",
		"cloud_thing.a arn=other; cloud_thing.b arn=b":     "cloud_thing.a is another object",
		"cloud_thing.a arn=a; cloud_thing.plain arn=other": "cloud_thing.plain is another object",
	} {
		wantError(t, seen, w.check(s, plantest.State(1, plantest.List(seen)...)), want)
	}
}

func TestOnlyTheCredentialOfADataSourceIsRenewed(t *testing.T) {
	const login = "data.cloud_login.me "
	s := standingOf("create cloud_thing.plain", "", login+"token=dead host=a tag=v1")
	base, seen := s.stored.Clone(), plantest.State(1, login+"token=live host=a tag=v2")
	wantError(t, "the same host", s.checkPlaceData(base, seen), "")
	wantError(t, "another host", s.checkPlaceData(base, plantest.State(1, login+"token=live host=b")), "another host")
	wantError(t, "the look", s.takeLook(base, sighting{state: seen}), "")
	if read := base.Find("data.cloud_login.me"); read.Attribute("token").Str != "live" || read.Attribute("tag").Str != "v1" {
		t.Errorf("the data source holds %s", read.Attribute("").Raw)
	}
}

func TestOutstandingWorkGetsOneValue(t *testing.T) {
	for _, c := range []struct{ plan, steps, made, want string }{
		{"create cloud_thing.token", "", "", "reads a renewed value itself (data.cloud_login.me.token)"},
		{"create cloud_thing.key", "", "", "reads a renewed value itself (var.key)"},
		{"create cloud_thing.token; create cloud_thing.plain", "created cloud_thing.token", "cloud_thing.token", ""},
		{"create cloud_thing.first; create cloud_thing.second", "", "", ""},
		{"create cloud_thing.first; create cloud_thing.second", "created cloud_thing.first", "cloud_thing.first", "two values"},
	} {
		s := standingOf(c.plan, c.steps, append(plantest.List(c.made), "data.cloud_login.me token=dead")...)
		s.variables.Renewed = map[string]json.RawMessage{"key": json.RawMessage(`"live"`)}
		wantError(t, c.plan, s.takeLook(s.stored.Clone(), sighting{state: plantest.State(1, "data.cloud_login.me token=live")}), c.want)
	}
}

func TestAReadThatIsStillToComeDoesNotTakeDataThatMovedOn(t *testing.T) {
	s := standingOf("create cloud_thing.plain", "", "data.cloud_login.me tag=v1")
	wantError(t, "the same tag", s.checkMovedData(plantest.State(1, "data.cloud_login.me tag=v1", "data.cloud_image.late")), "")
	wantError(t, "no later read", s.checkMovedData(plantest.State(1, "data.cloud_login.me tag=v2")), "")
	wantError(t, "both", s.checkMovedData(plantest.State(1, "data.cloud_login.me tag=v2", "data.cloud_image.late")), "has changed")
}

func TestASharedTimeIsNamed(t *testing.T) {
	s := standingOf("create cloud_thing.early; create cloud_thing.late", "created cloud_thing.early", "cloud_thing.early")
	if got := s.laterClocks(); !slices.Equal(got, []string{"local.now", trace.PlanTime}) {
		t.Errorf("got %q", got)
	}
}

func TestARepeatedApplyNeedsAnObjectAsItWas(t *testing.T) {
	stored := plantest.State(1, "cloud_thing.named", "cloud_thing.a arn=a", "cloud_thing.b arn=b", "local_file.f")
	for seen, want := range map[string]string{
		"cloud_thing.a arn=other; cloud_thing.b arn=b": "",
		"cloud_thing.moved id=a arn=a":                 "",
		"cloud_thing.named; cloud_thing.a arn=other":   "finds none",
		"local_file.f": "finds none",
	} {
		wantError(t, seen, sameObjects(stored, plantest.State(1, plantest.List(seen)...)), want)
	}
}
