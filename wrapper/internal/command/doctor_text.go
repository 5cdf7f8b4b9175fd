package command

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"tfmend/wrapper/internal/config"
)

// A setting is an environment variable that bears on a run.
type setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

const hidden = "(hidden)"

// settingsIn shows only the values that are known to be harmless.
func settingsIn(env config.Env) []setting {
	settings := []setting{}
	entries := slices.Concat(env.Only("TF"), env.Only("KUBE_"), env.Only("KUBECONFIG="))
	for _, entry := range slices.Sorted(slices.Values(entries)) {
		name, value, _ := strings.Cut(entry, "=")
		switch name {
		case "TFMEND_TERRAFORM", "TFMEND_VERSION", "TFMEND_HOME", "TFMEND_MIRROR_KEY", "TFMEND_REFRESH_TIMEOUT",
			"TFMEND_CLUSTER_CHANGE", "TFMEND_BACKUP_DIR", "TFMEND_SKIP", "TFMEND_LOG", "TFMEND_LOG_PATH",
			"TFMEND_RETRIES", "TFMEND_OBSERVE", "TFMEND_RECORD", "TFMEND_REFRESH_EVERY",
			"TFENV_TERRAFORM_VERSION", "TF_WORKSPACE", "TF_DATA_DIR":
		case "TFMEND_MIRROR":
			value = hostOnly(value)
		default:
			value = hidden
		}
		settings = append(settings, setting{name, value})
	}
	return settings
}

// hostOnly leaves out the path too, where some package hosts put a token.
func hostOnly(address string) string {
	u, err := url.Parse(address)
	// A later "@" means that what passed for the host is the start of a password.
	if err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return hidden
	}
	host := u.Scheme + "://" + u.Host
	if host != strings.TrimRight(address, "/") {
		host += " (the rest is hidden)"
	}
	return host
}

// lines lays the checkup out for people.
func (c *checkup) lines() []string {
	lines := []string{c.Tfmend.String()}
	section := func(title string, rows ...string) {
		if len(rows) > 0 {
			lines = append(lines, "", title)
		}
		for _, row := range rows {
			lines = append(lines, "  "+row)
		}
	}

	if tf := c.Terraform; tf != nil {
		section("Terraform", tf.Path+" ("+cmp.Or(tf.Version, "version unknown")+")", tf.Why)
	}
	var path, settings, expiries, protections, state []string
	for i, entry := range c.Path {
		what := cmp.Or(entry.Version, "a version manager or script")
		if entry.Tfmend {
			what = "tfmend"
		}
		path = append(path, fmt.Sprintf("%d. %s (%s)", i+1, entry.Path, what))
	}
	section("On PATH", path...)

	for _, s := range c.Settings {
		settings = append(settings, s.Name+"="+s.Value)
	}
	if c.TeamFile != "" {
		settings = append(settings, "the team's file is "+c.TeamFile)
	}
	if len(c.Skip) > 0 {
		settings = append(settings, "turned off: "+strings.Join(c.Skip, ", "))
	}
	section("Settings", settings...)

	for _, e := range c.Credentials {
		expiries = append(expiries, e.String())
	}
	section("Credentials", expiries...)

	for _, p := range c.Protection {
		protections = append(protections, p.String())
	}
	section("If a credential expires during an apply", protections...)

	if c.State != "" {
		state = append(state, c.State)
	}
	for _, e := range c.Damage {
		state = append(state, fmt.Sprintf("damaged: %s (%s)", e.Address, e.Rule))
	}
	section("State", state...)
	section("Notes", c.Notes...)
	section("Problems", c.Problems...)
	if uncovered := c.uncovered(); len(uncovered) > 0 {
		lines = append(lines, "", "Not covered against an expiry: "+strings.Join(uncovered, ", ")+".")
	} else if len(c.Problems) == 0 {
		lines = append(lines, "", "No problems found.")
	}
	return lines
}
