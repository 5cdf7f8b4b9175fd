package trace

import (
	"cmp"
	"slices"
	"strings"

	"tfmend/internal/addr"
)

// ProvidersInUse lists the provider blocks, and the providers that resources use without one.
func (c *Config) ProvidersInUse() []addr.Provider {
	providers := slices.DeleteFunc(c.Providers(), func(p addr.Provider) bool {
		return p.Module != "" && !c.HasSettings(p) // it only stands for the caller's
	})
	for key, m := range c.modules {
		calls := ""
		for name := range strings.FieldsFuncSeq(key, func(r rune) bool { return r == '.' }) {
			calls += "module." + name + "."
		}
		for name := range m.blocks {
			kind, _, _ := strings.Cut(name, ".")
			if slices.Contains([]string{"local", "var", "output", "module", "provider"}, kind) {
				continue
			}
			if p, found := c.ProviderOf(calls + name); found {
				providers = append(providers, p)
			}
		}
	}
	slices.SortFunc(providers, func(p, q addr.Provider) int { return cmp.Compare(p.String(), q.String()) })
	return slices.Compact(providers)
}
