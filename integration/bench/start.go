//go:build unix

package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"tfmend/integration/internal/harness"
)

// startUp hands over to a program that does nothing: real Terraform's start
// varies by more than the whole of what is measured.
func startUp() {
	justExec := harness.Builder("tfmend/integration/bench/justexec")(bench)
	added := func(what string, limit float64, write func(*harness.Project)) {
		p := newProject()
		p.Unsetenv("TFMEND_TERRAFORM")
		installed := filepath.Join(p.Getenv("TFMEND_HOME"), "versions", "1.13.5", "terraform")
		p.Write(installed, "")
		p.Remove(installed)
		p.Run(p.Command("cp", must(exec.LookPath("true")), installed)).WantCode(0)
		p.Run(p.Command("sh", "-c", `mkdir bin && ln -s "$0" bin/terraform`, harness.Tfmend(bench))).WantCode(0)
		p.Setenv("PATH", p.Path("bin")+":/usr/sbin:/usr/bin:/sbin:/bin")
		write(p)
		p.Tfmend("fmt").WantCode(0)

		c := measure(1000, command(p, installed, "fmt"), command(p, justExec, installed, "fmt"), command(p, harness.Tfmend(bench), "fmt"))
		bare, ours := c[1].time-c[0].time, c[2].time-c[0].time
		atMost(what, ratio(ours, bare), limit, "%s against %s", ms(ours), ms(bare))
	}
	added("time added with a pin file / by a bare exec", 3.6, func(p *harness.Project) {
		p.Write(".terraform-version", "1.13.5\n")
	})
	added("time added with required_version in 200 files / the same", 4.8, func(p *harness.Project) {
		p.Write("versions.tf", "terraform {\n  required_version = \"~> 1.13.0\"\n}\n")
		for i := range 199 {
			p.Write(fmt.Sprintf("part%d.tf", i), strings.Repeat(harness.StuckPod, 10))
		}
	})
}
