//go:build unix

package harness

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// State is a state file.
type State struct {
	Raw       string
	Lineage   string
	Serial    uint64
	Outputs   map[string]Output
	Instances map[string]Instance // by address; deposed objects end in " (deposed)"
}

// An Output is a root module output.
type Output struct {
	Value json.RawMessage `json:"value"`
}

// An Instance is one object of a managed resource.
type Instance struct {
	Key                   json.RawMessage             `json:"index_key"`
	Status                string                      `json:"status"`
	Deposed               string                      `json:"deposed"`
	Attributes            map[string]json.RawMessage  `json:"attributes"`
	Identity              map[string]*json.RawMessage `json:"identity"`
	IdentitySchemaVersion *int                        `json:"identity_schema_version"`
}

// Tainted reports whether the next apply would replace the object.
func (i Instance) Tainted() bool { return i.Status == "tainted" }

// NullIdentity reports whether there is an identity with nothing but nulls in it.
func (i Instance) NullIdentity() bool {
	return len(i.Identity) > 0 &&
		!slices.ContainsFunc(slices.Collect(maps.Values(i.Identity)), func(v *json.RawMessage) bool { return v != nil })
}

// Addresses lists the managed objects, sorted.
func (s State) Addresses() []string { return slices.Sorted(maps.Keys(s.Instances)) }

// State reads the current state: the default local file if the project uses
// that, and otherwise through plain `terraform state pull`.
func (p *Project) State() State {
	p.t.Helper()
	return p.ParseState(p.stateText())
}

func (p *Project) stateText() string {
	p.t.Helper()
	if p.Exists("terraform.tfstate") && p.Getenv("TF_WORKSPACE") == "" {
		return p.Read("terraform.tfstate")
	}
	return p.query("state", "pull")
}

// ParseState reads the text of a state file.
func (p *Project) ParseState(text string) State {
	p.t.Helper()
	var file struct {
		Lineage   string
		Serial    uint64
		Outputs   map[string]Output
		Resources []struct {
			Module, Mode, Type, Name string
			Instances                []Instance
		}
	}
	check(p.t, json.Unmarshal([]byte(text), &file))
	state := State{Raw: text, Lineage: file.Lineage, Serial: file.Serial, Outputs: file.Outputs, Instances: map[string]Instance{}}
	for _, resource := range file.Resources {
		if resource.Mode != "managed" {
			continue
		}
		for _, instance := range resource.Instances {
			address := strings.TrimPrefix(resource.Module+"."+resource.Type+"."+resource.Name, ".")
			if instance.Key != nil {
				address += "[" + string(instance.Key) + "]"
			}
			if instance.Deposed != "" {
				address += " (deposed)"
			}
			state.Instances[address] = instance
		}
	}
	return state
}

// Pending plans with plain Terraform and returns the action, such as "update"
// or "replace", for each address that would change.
func (p *Project) Pending(args ...string) map[string]string {
	p.t.Helper()
	pending := map[string]string{}
	stream := p.query(append([]string{"plan", "-json", "-input=false"}, args...)...)
	for line := range strings.Lines(stream) {
		var event struct {
			Type   string
			Change struct {
				Resource struct{ Addr string }
				Action   string
			}
		}
		check(p.t, json.Unmarshal([]byte(line), &event))
		if event.Type == "planned_change" && event.Change.Action != "read" {
			pending[event.Change.Resource.Addr] = event.Change.Action
		}
	}
	return pending
}

// query runs plain Terraform without the TF_CLI_ARGS that the test may have set.
func (p *Project) query(args ...string) string {
	p.t.Helper()
	cmd := p.TerraformCommand(args...)
	cmd.Env = slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "TF_CLI_ARGS") })
	return p.Run(cmd).WantCode(0).Stdout
}
