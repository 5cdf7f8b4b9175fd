//go:build unix

package integration

import (
	"archive/zip"
	"bytes"
	"io"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// plannedPastAStep saves a plan whose step finishes before its ConfigMap is updated.
func plannedPastAStep(t *testing.T) play {
	t.Helper()
	p := newPlay(t, usual, stack.Kubernetes)
	p.Write("main.tf", valueVariable+countedStep("migrate", "var.value")+
		configMap("a", "var.value", dependsOn("terraform_data.migrate")))
	p.deploy()
	p.savePlan(toNew)
	return p
}

// A planEdit changes one file inside a plan. The name need not exist yet.
type planEdit struct {
	member string
	change func(content []byte) []byte
}

// editPlan rewrites the plan "saved".
func (p play) editPlan(edit planEdit) {
	p.t.Helper()
	must := func(err error) {
		p.t.Helper()
		if err != nil {
			p.t.Fatal(err)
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
	inParallel(t, map[string]func(play){
		"unknown-field":             func(p play) { p.editPlan(planEdit{"tfplan", withUnknownField}) },
		"unknown-field-of-a-change": func(p play) { p.editPlan(planEdit{"tfplan", inEachChange(withUnknownField)}) },
		"oversized": func(p play) {
			// A zip file is read from its end, so a hole before it does no harm.
			plan := p.Read("saved")
			file, err := os.Create(p.Path("saved"))
			if err == nil {
				defer file.Close()
				_, err = file.WriteAt([]byte(plan), 1<<30)
			}
			if err != nil {
				p.t.Fatal(err)
			}
		},
	}, func(t *testing.T, edit func(play)) {
		p := plannedPastAStep(t)
		edit(p)

		wantLanded(t, stops(p.applying(beforeUpdatingA, "saved"), "plan"))
		wantEqual(t, "runs of the finished step", p.runs("migrate"), 2)
		wantEqual(t, "the next plan", p.Pending(toNew), changes{"kubernetes_config_map.a": "update"})
	})
}

func TestDamagedPlanChangesNothing(t *testing.T) {
	t.Parallel()
	p := plannedPastAStep(t)
	plan, state := p.Read("saved"), p.State().Raw
	halved := func(content []byte) []byte { return content[:len(content)/2] }
	p.k.Expire()

	for name, damage := range map[string]func(){
		"a truncated file":  func() { p.Write("saved", plan[:len(plan)-30]) },
		"overwritten bytes": func() { p.Write("saved", plan[:100]+"damage"+plan[106:]) },
		"half a state":      func() { p.editPlan(planEdit{"tfstate", halved}) },
		"half a manifest":   func() { p.editPlan(planEdit{"tfconfig/modules.json", halved}) },
		"half of each change": func() {
			p.editPlan(planEdit{"tfplan", inEachChange(halved)})
		},
	} {
		p.Write("saved", plan)
		damage()
		run := p.applying(func(*harness.Cluster) {}, "saved").Mended()

		run.WantCode(1).WantApplies(1).WantOutput("Error", "plan")
		wantLanded(t, run)
		wantEqual(t, "the state after "+name, p.State().Raw, state)
	}
	wantEqual(t, "runs of the step", p.runs("migrate"), 1)
}

// A pipeline may plan again into the same file while the apply is running.
func TestPlanFileThatChangesMeanwhileIsNotRead(t *testing.T) {
	inParallel(t, map[string]func(p play, other string){
		"truncated":    func(p play, other string) { p.Write("saved", other[:len(other)/2]) },
		"another-plan": func(p play, other string) { p.Write("saved", other) },
	}, func(t *testing.T, change func(play, string)) {
		p := plannedPastAStep(t)
		p.Terraform("plan", "-out=other", "-var=value=unapproved").WantCode(0)
		other := p.Read("other")

		run := p.applying(beforeUpdatingA.meanwhile(func() { change(p, other) }), "saved").Mended()

		run.WantCode(0).WantApplies(2)
		wantEqual(t, "the value", p.k.Value("a"), "new")
		wantEqual(t, "runs of the finished step", p.runs("migrate"), 2)
	})
}
