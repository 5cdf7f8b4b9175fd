package trace

// Trigger is one item of a replace_triggered_by.
type Trigger struct {
	On Set
	// Path is the attribute whose change counts. It is empty if any does.
	Path []string
}

// Triggers returns what makes Terraform replace an instance.
func (c *Config) Triggers(instance string) []Trigger {
	a := parseAddress(instance)
	if len(a) == 0 {
		return nil
	}
	var triggers []Trigger
	f, in := c.newFollower(), scope{calls: a[:len(a)-1], key: a[len(a)-1].key}
	f.reach = func(on address, _ block, _ scope, path []string) { triggers = append(triggers, Trigger{Set{on}, path}) }
	for _, e := range references(field(c.module(in.calls).blocks[a.resource()]["lifecycle"], "replace_triggered_by")) {
		f.follow(e, in, nil)
	}
	return triggers
}
