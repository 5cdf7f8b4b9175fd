//go:build unix

package main

import (
	"time"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// remotePlan times a plan that finds no change, on a state of 2 MB behind a slow backend.
func remotePlan() {
	p := newProject()
	backend := p.HTTPState()
	p.Write("main.tf", `
resource "terraform_data" "item" {
  count = 100
  input = { for i in range(80) : "setting_${i}_key" => "some value of an ordinary length, in ${count.index}" }
}`)
	p.Init()
	p.Terraform("apply", "-auto-approve").WantCode(0)
	size := len(p.State().Raw)
	backend.Delay(100 * time.Millisecond)
	terraform := harness.Path(bench, stack.Terraform)
	p.Setenv("TFMEND_TERRAFORM", terraform)
	plan := []string{"plan", "-input=false"}
	c := measure(15, command(p, terraform, plan...), command(p, harness.Tfmend(bench), plan...))
	atMost("a healthy plan on a remote state / plain Terraform", ratio(c[1].time, c[0].time), 1.10,
		"%s against %s, %.1f MB", ms(c[1].time), ms(c[0].time), float64(size)/1e6)
}
