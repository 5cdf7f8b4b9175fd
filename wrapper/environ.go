package wrapper

import (
	"slices"
	"strings"
)

// environ is a list of KEY=value. Its methods return copies.
type environ []string

func (e environ) get(key string) string {
	for _, entry := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(entry, key+"="); ok {
			return value
		}
	}
	return ""
}

func (e environ) with(entries ...string) environ {
	for _, entry := range entries {
		key, _, _ := strings.Cut(entry, "=")
		e = append(e.without(key+"="), entry)
	}
	return e
}

func (e environ) without(prefix string) environ {
	return slices.DeleteFunc(slices.Clone(e), func(entry string) bool { return strings.HasPrefix(entry, prefix) })
}

func (e environ) only(prefix string) environ {
	return slices.DeleteFunc(slices.Clone(e), func(entry string) bool { return !strings.HasPrefix(entry, prefix) })
}
