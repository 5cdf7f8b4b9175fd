//go:build unix

package retry

import (
	"archive/zip"
	"bytes"
	"io"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// plannedPastAStep saves a plan whose step finishes before its ConfigMap is updated.
func plannedPastAStep(t *testing.T) fixture.Play {
	t.Helper()
	p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
	p.Write("main.tf", fixture.ValueVariable+fixture.CountedStep("migrate", "var.value")+
		fixture.ConfigMap("a", "var.value", fixture.DependsOn("terraform_data.migrate")))
	p.Deploy()
	p.SavePlan(fixture.ToNew)
	return p
}

// A planEdit changes one file inside a plan. The name need not exist yet.
type planEdit struct {
	member string
	change func(content []byte) []byte
}

// editPlan rewrites the plan "saved".
func editPlan(p fixture.Play, edit planEdit) {
	p.T.Helper()
	must := func(err error) {
		p.T.Helper()
		if err != nil {
			p.T.Fatal(err)
		}
	}
	plan := p.Read("saved")
	archive, err := zip.NewReader(strings.NewReader(plan), int64(len(plan)))
	must(err)
	var edited bytes.Buffer
	var content []byte
	w := zip.NewWriter(&edited)
	for _, member := range archive.File {
		if member.Name != edit.member {
			must(w.Copy(member))
			continue
		}
		from, err := member.Open()
		must(err)
		content, err = io.ReadAll(from)
		must(err)
	}
	to, err := w.Create(edit.member)
	must(err)
	_, err = to.Write(edit.change(content))
	must(err)
	must(w.Close())
	p.Write("saved", edited.String())
}

func withUnknownField(message []byte) []byte {
	const fromTheFuture = 999
	return protowire.AppendString(protowire.AppendTag(message, fromTheFuture, protowire.BytesType), "something new")
}

// inEachChange edits the resource changes, which are field 3 of a plan.
func inEachChange(edit func([]byte) []byte) func([]byte) []byte {
	return func(plan []byte) (edited []byte) {
		for len(plan) > 0 {
			number, _, size := protowire.ConsumeField(plan)
			if number == 3 {
				change, _ := protowire.ConsumeBytes(plan[protowire.SizeTag(number):])
				edited = protowire.AppendTag(edited, number, protowire.BytesType)
				edited = protowire.AppendBytes(edited, edit(bytes.Clone(change)))
			} else {
				edited = append(edited, plan[:size]...)
			}
			plan = plan[size:]
		}
		return edited
	}
}

// Terraform applies each of these plans, but tfmend cannot know what a remainder would lose.
func TestPlanThatCannotBeCarriedOverIsNotResumed(t *testing.T) {
	fixture.InParallel(t, map[string]func(fixture.Play){
		"unknown-field":             func(p fixture.Play) { editPlan(p, planEdit{"tfplan", withUnknownField}) },
		"unknown-field-of-a-change": func(p fixture.Play) { editPlan(p, planEdit{"tfplan", inEachChange(withUnknownField)}) },
		"oversized": func(p fixture.Play) {
			// A zip file is read from its end, so a hole before it does no harm.
			plan := p.Read("saved")
			file, err := os.Create(p.Path("saved"))
			if err == nil {
				defer file.Close()
				_, err = file.WriteAt([]byte(plan), 1<<30)
			}
			if err != nil {
				p.T.Fatal(err)
			}
		},
	}, func(t *testing.T, edit func(fixture.Play)) {
		p := plannedPastAStep(t)
		edit(p)

		fixture.WantLanded(t, fixture.Stops(p.Applying(beforeUpdatingA, "saved"), "plan"))
		fixture.WantEqual(t, "runs of the finished step", p.Runs("migrate"), 2)
		fixture.WantEqual(t, "the next plan", p.Pending(fixture.ToNew), fixture.Changes{"kubernetes_config_map.a": "update"})
	})
}

func TestDamagedPlanChangesNothing(t *testing.T) {
	t.Parallel()
	p := plannedPastAStep(t)
	plan, state := p.Read("saved"), p.State().Raw
	halved := func(content []byte) []byte { return content[:len(content)/2] }
	p.K.Expire()

	for name, damage := range map[string]func(){
		"a truncated file":  func() { p.Write("saved", plan[:len(plan)-30]) },
		"overwritten bytes": func() { p.Write("saved", plan[:100]+"damage"+plan[106:]) },
		"half a state":      func() { editPlan(p, planEdit{"tfstate", halved}) },
		"half a manifest":   func() { editPlan(p, planEdit{"tfconfig/modules.json", halved}) },
		"half of each change": func() {
			editPlan(p, planEdit{"tfplan", inEachChange(halved)})
		},
	} {
		p.Write("saved", plan)
		damage()
		run := p.Applying(func(*harness.Cluster) {}, "saved").Mended()

		run.WantCode(1).WantApplies(1).WantOutput("Error", "plan")
		fixture.WantLanded(t, run)
		fixture.WantEqual(t, "the state after "+name, p.State().Raw, state)
	}
	fixture.WantEqual(t, "runs of the step", p.Runs("migrate"), 1)
}

// A pipeline may plan again into the same file while the apply is running.
func TestPlanFileThatChangesMeanwhileIsNotRead(t *testing.T) {
	fixture.InParallel(t, map[string]func(p fixture.Play, other string){
		"truncated":    func(p fixture.Play, other string) { p.Write("saved", other[:len(other)/2]) },
		"another-plan": func(p fixture.Play, other string) { p.Write("saved", other) },
	}, func(t *testing.T, change func(fixture.Play, string)) {
		p := plannedPastAStep(t)
		p.Terraform("plan", "-out=other", "-var=value=unapproved").WantCode(0)
		other := p.Read("other")

		run := p.Applying(beforeUpdatingA.Meanwhile(func() { change(p, other) }), "saved").Mended()

		run.WantCode(0).WantApplies(2)
		fixture.WantEqual(t, "the value", p.K.Value("a"), "new")
		fixture.WantEqual(t, "runs of the finished step", p.Runs("migrate"), 2)
	})
}
