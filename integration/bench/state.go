//go:build unix

package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// fill writes a file of about that size, in constant memory.
func fill(path string, size int, head string, item func(i int) string, tail string) {
	f := must(os.Create(path))
	w := bufio.NewWriter(f)
	for i, n := 0, must(w.WriteString(head)); n < size; i++ {
		n += must(w.WriteString(item(i)))
	}
	must(w.WriteString(tail))
	must(0, w.Flush())
	must(0, f.Close())
}

// A state file is stateHead, its resources and stateTail.
const (
	stateHead = `{
  "version": 4,
  "terraform_version": "1.13.5",
  "serial": 7,
  "lineage": "0b0e7e0c-3a57-4a4e-9c0e-6d1f5a1c2b3d",
  "outputs": {},
  "resources": [`
	stateTail = "\n  ]\n}\n"
)

func cleanState(p *harness.Project, size int) {
	var data strings.Builder
	for i := range 40 {
		fmt.Fprintf(&data, "              \"setting_%d_key\": \"some value of an ordinary length\",\n", i)
	}
	fill(p.Path("terraform.tfstate"), size, stateHead, func(i int) string {
		return fmt.Sprintf(`%s
    {
      "mode": "managed",
      "type": "example_thing",
      "name": "n%d",
      "provider": "provider[\"example.test/example/example\"]",
      "instances": [
        {
          "schema_version": 0,
          "attributes": {
            "data": {
%s              "last": null
            },
            "id": "default/n%[2]d"
          },
          "identity_schema_version": 1,
          "identity": {
            "name": "n%[2]d",
            "namespace": null
          }
        }
      ]
    }`, ","[:min(i, 1)], i, &data)
	}, stateTail)
}

// stateCheck times the whole of a plan whose Terraform does nothing.
func stateCheck() {
	var plans []func() *exec.Cmd
	var projects []*harness.Project
	for _, size := range []int{50e6, 500e6} {
		p := newProject()
		cleanState(p, size)
		p.UseTerraform(must(exec.LookPath("true")))
		projects, plans = append(projects, p), append(plans, command(p, harness.Tfmend(bench), "plan"))
	}
	pull := measure(3, command(projects[0], harness.Path(bench, stack.Terraform), "state", "pull"))[0]
	c := measure(11, plans...)
	atMost("checking 50 MB of state / terraform state pull", ratio(c[0].time, pull.time), 0.05, "%s against %s", ms(c[0].time), ms(pull.time))
	atMost("  extra Terraform processes", float64(len(projects[0].Tfmend("plan").WantSilence().Calls)-1), 0, "")
	atMost("  memory, MB", c[0].megabytes, 64, "")
	atMost("checking 500 MB / 50 MB", ratio(c[1].time, c[0].time), 10, "%s in %.0f MB", ms(c[1].time), c[1].megabytes)
	projects[1].Remove("terraform.tfstate")
}

func remotePulls() {
	p := newProject()
	p.HTTPState()
	p.Write("main.tf", `resource "terraform_data" "step" { triggers_replace = timestamp() }`)
	p.Init()
	pulls := func(limit float64, args ...string) {
		calls := p.Tfmend(args...).WantCode(0).WantSilence().Calls
		atMost("state pulls, remote backend: "+strings.Join(args, " "), float64(calls.Count("state pull")), limit, "")
	}
	pulls(1, "apply", "-auto-approve")
	pulls(1, "plan", "-out=saved")
	pulls(0, "apply", "saved")
}
