//go:build unix

package main

import (
	"fmt"
	"strings"
	"time"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
	"tfmend/rules"
)

// comparison times reading the JSON of both plans as well as comparing them.
func comparison() {
	const changes = 10_000
	p := newProject()
	// Terraform slows down sharply on many instances of one resource.
	var config strings.Builder
	for i := range changes / 100 {
		fmt.Fprintf(&config, `resource "terraform_data" "n%d" {
  count = 100
  input = { name = "n${count.index}", ports = [80, 443], labels = { team = "a", tier = "web" } }
}
`, i)
	}
	p.Write("main.tf", config.String())
	p.Terraform("plan", "-out=saved").WantCode(0)
	text := p.Terraform("show", "-json", "saved").WantCode(0).Stdout
	show := measure(3, command(p, harness.Path(bench, stack.Terraform), "show", "-json", "saved"))[0]

	began := time.Now()
	approved, next := must(rules.ParsePlan(strings.NewReader(text))), must(rules.ParsePlan(strings.NewReader(text)))
	result := rules.Resume{Approved: approved, Progress: &rules.Progress{}}.Compare(next, nil)
	took := time.Since(began)
	if len(result.Remaining) != changes {
		bench.Fatalf("%d changes matched, of %d", len(result.Remaining), changes)
	}
	atMost("comparing two plans of 10,000 changes / show -json", ratio(took, show.time), 1, "%s against %s", ms(took), ms(show.time))
}
