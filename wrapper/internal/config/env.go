package config

import (
	"slices"
	"strings"
)

// Env is a list of KEY=value. Its methods return copies.
type Env []string

// Get returns the value of a variable, or "".
func (e Env) Get(key string) string {
	for _, entry := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(entry, key+"="); ok {
			return value
		}
	}
	return ""
}

// With sets variables, each given as KEY=value.
func (e Env) With(entries ...string) Env {
	for _, entry := range entries {
		key, _, _ := strings.Cut(entry, "=")
		e = append(e.Without(key+"="), entry)
	}
	return e
}

// Without leaves out the entries that start with prefix.
func (e Env) Without(prefix string) Env {
	return slices.DeleteFunc(slices.Clone(e), func(entry string) bool { return strings.HasPrefix(entry, prefix) })
}

// Only keeps the entries that start with prefix.
func (e Env) Only(prefix string) Env {
	return slices.DeleteFunc(slices.Clone(e), func(entry string) bool { return !strings.HasPrefix(entry, prefix) })
}

// Map returns the values by name.
func (e Env) Map() map[string]string {
	values := make(map[string]string, len(e))
	for _, entry := range e {
		key, value, _ := strings.Cut(entry, "=")
		values[key] = value
	}
	return values
}
