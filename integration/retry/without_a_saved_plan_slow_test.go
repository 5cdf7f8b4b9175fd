//go:build unix && faults

package retry

import (
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestVarFileWhoseTokenWasRenewedServesTheResume(t *testing.T) {
	setUp := func(t *testing.T, valueAfterRenewal string) harness.Trial {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
		p.TokenFrom("var.token")
		p.Write("main.tf", fixture.ValueVariable+fixture.ConfigMap("a", "var.value", "")+`variable "token" { sensitive = true }`)
		writeVars := p.WriteScript("write-vars",
			`printf 'token = "%s"\nvalue = "%s"\n' "$(cat '`+p.K.TokenFile()+`')" "$1" >terraform.tfvars`)
		p.Deploy("-var=token=" + p.K.Token())
		p.Run(p.Command(writeVars, "new")).WantCode(0)
		p.Setenv("TFMEND_REFRESH_COMMAND", "./write-vars "+valueAfterRenewal)
		return p.Applying(beforeUpdatingA, "-auto-approve")
	}
	fixture.InParallel(t, map[string]func(*testing.T){
		"only-the-token": func(t *testing.T) {
			harness.Oracle(func() harness.Trial { return setUp(t, "new") })
		},
		"also-a-value": func(t *testing.T) { fixture.WantLanded(t, fixture.Stops(setUp(t, "unapproved"), "value")) },
	}, func(t *testing.T, test func(*testing.T)) { test(t) })
}

func TestInteractiveRunIsAskedAboutTheRemainder(t *testing.T) {
	const question = "Only 'yes' will be accepted"
	setUp := func(t *testing.T, answer string) harness.Trial {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
		p.Write("main.tf", fixture.ValueVariable+fixture.CountedStep("stamp", fixture.EveryTime)+fixture.ConfigMap("a", "terraform_data.stamp.id", ""))
		p.Deploy()
		trial := p.Applying(beforeUpdatingA)
		trial.Launch = func(program string) harness.Result {
			apply := p.StartOnTerminal(p.Command(program, "apply", fixture.ToNew), 120)
			apply.Await("Enter a value")
			apply.Type("yes\n")
			if program == harness.Tfmend(t) {
				apply.AwaitNth(2, "Enter a value")
				fixture.WantEqual(t, "updates before the second answer", p.K.Landed()["PATCH configmaps/a"], 0)
				apply.Type(answer + "\n")
			}
			return apply.Wait()
		}
		return trial
	}
	fixture.InParallel(t, map[string]func(*testing.T){
		"yes": func(t *testing.T) {
			run := setUp(t, "yes").Mended().WantSame(setUp(t, "yes").Unbroken())
			// What is shown lies between the first attempt's error and the second question.
			_, shown, _ := strings.Cut(harness.Uncoloured(run.Stdout), "approved changes are done")
			shown, _, asked := strings.Cut(shown, question)
			if !asked || !strings.Contains(shown, "kubernetes_config_map.a") || strings.Contains(shown, "must be replaced") {
				t.Errorf("want a question about the ConfigMap alone\n%s", run)
			}
		},
		"anything-else": func(t *testing.T) {
			run := setUp(t, "y").Mended()
			run.WantCode(1).WantApplies(1)
			fixture.WantLanded(t, run)

			p := fixture.PlayOf(t, run)
			run.Stderr = strings.ReplaceAll(run.Stdout, "\r", "") // a terminal has one stream
			p.Follow(run.Result, "To go on")
			fixture.WantEqual(t, "updates after the printed command", p.K.Landed()["PATCH configmaps/a"], 1)
		},
	}, func(t *testing.T, test func(*testing.T)) { test(t) })
}
