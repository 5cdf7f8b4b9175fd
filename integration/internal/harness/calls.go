//go:build unix

package harness

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Calls holds the arguments of Terraform commands that tfmend ran, in order.
type Calls [][]string

// UseTerraform makes the program at path the project's Terraform. tfmend
// reaches it through a script that notes the arguments and then becomes it.
func (p *Project) UseTerraform(path string) {
	p.t.Helper()
	p.terraform = path
	p.Write(p.callLog(), "")
	script := fmt.Sprintf("IFS='\t'\nprintf '%%s\\n' \"$*\" >>'%s'\nexec '%s' \"$@\"", p.callLog(), path)
	p.Setenv("TFMEND_TERRAFORM", p.WriteScript(filepath.Join(p.root, "recorder", "terraform"), script))
}

func (p *Project) callLog() string { return filepath.Join(p.root, "calls") }

// Calls lists every Terraform command that tfmend has run in this project.
func (p *Project) Calls() Calls {
	p.t.Helper()
	var calls Calls
	for line := range strings.Lines(p.Read(p.callLog())) {
		calls = append(calls, strings.Split(strings.TrimSuffix(line, "\n"), "\t"))
	}
	return calls
}

// Count says how many calls were to a subcommand, such as "plan" or "state push".
func (c Calls) Count(subcommand string) int {
	want, n := strings.Fields(subcommand), 0
	for _, args := range c {
		words := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
		if len(words) >= len(want) && slices.Equal(words[:len(want)], want) {
			n++
		}
	}
	return n
}

// Applies counts the calls that could change infrastructure.
func (c Calls) Applies() int { return c.Count("apply") + c.Count("destroy") }
