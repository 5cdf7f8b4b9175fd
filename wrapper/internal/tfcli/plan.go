package tfcli

import (
	"encoding/json"
	"errors"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/proc"
)

// ErrPrompted is returned for a plan that lacks the value of a variable.
var ErrPrompted = errors.New("a value typed at a prompt cannot be given to a new plan; " +
	"pass it with -var or as a TF_VAR_, and run this again")

// PlanCall makes the call that saves a plan in out, unless that is "", for [Client.Plan].
func (c *Client) PlanCall(flags config.Flags, out string) Call {
	if flags = flags.Without("json", "input", "out").With("input", "false"); out != "" {
		flags = flags.With("out", out)
	}
	return c.Compose("plan -json", flags)
}

// Plan runs a [Client.PlanCall] unseen. It returns the addresses that were
// refreshed or read, even beside a [Failure].
func (c *Client) Plan(call Call) (read map[string]bool, err error) {
	var events output.PlanEvents
	// A plan holds the lock, so an interrupt must reach it and not kill it.
	err = c.unseen(call, nil, events.Writer(), proc.Forward)
	f, failed := errors.AsType[Failure](err)
	switch f.Errors = append(f.Errors, events.Errors...); {
	case c.Supervisor.Interrupted():
		return nil, proc.ErrInterrupted
	case slices.ContainsFunc(f.Errors, func(d rules.Diagnostic) bool {
		return d.Summary == "No value for required variable"
	}):
		return nil, ErrPrompted
	case failed:
		f.Name = "plan"
		return events.Read, f
	}
	return events.Read, err
}

// ShowPlan returns a saved plan as JSON. It takes half as long as an apply of the plan.
func (c *Client) ShowPlan(path string) ([]byte, error) {
	return c.document(c.Compose("show -json", c.LoadVariables(), path))
}

// Schemas returns the schemas of the providers.
func (c *Client) Schemas() (*tfjson.ProviderSchemas, error) {
	var schemas tfjson.ProviderSchemas
	text, err := c.document(c.Compose("providers schema -json", c.LoadVariables()))
	if err == nil {
		err = json.Unmarshal(text, &schemas)
	}
	return &schemas, err
}
