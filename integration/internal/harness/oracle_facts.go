//go:build unix

package harness

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Outcome reads the servers and the state as they are now, so it includes the
// work of any command since the run.
func (r Run) Outcome() Outcome {
	r.t.Helper()
	all := facts{{"exit code", strconv.Itoa(r.Code)}}
	for name, n := range r.Trial.counts() {
		if n -= r.earlier[name]; n != 0 {
			all = append(all, Fact{name, fmt.Sprint(n, " times")})
		}
	}
	all.addHoldings(r.Trial.Servers)
	check(r.t, all.addState(r.Trial.stateText()))
	return Outcome{r.Code, all.masked(r.Trial.mask)}
}

// counts says how often each write has landed and each provisioner has run.
func (t Trial) counts() map[string]int {
	t.t.Helper()
	counts := map[string]int{}
	for _, server := range t.Servers {
		for write, n := range server.Landed() {
			counts["landed "+write] += n
		}
	}
	logs, err := filepath.Glob(t.Path("*.runs"))
	check(t.t, err)
	for _, log := range logs {
		counts["ran "+strings.TrimSuffix(filepath.Base(log), ".runs")] = strings.Count(t.Read(log), "\n")
	}
	return counts
}

var (
	uuid    = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	instant = regexp.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)?`)
)

func (t Trial) mask(text string) string {
	text = strings.ReplaceAll(text, t.root, "(root)")
	for _, server := range t.Servers {
		if masker, ok := server.(Masker); ok {
			text = masker.Mask(text)
		}
	}
	return instant.ReplaceAllString(text, "(time)")
}

type facts []Fact

func (f *facts) addHoldings(servers []Server) {
	for _, server := range servers {
		for name, text := range server.Holdings() {
			var object map[string]any
			if json.Unmarshal([]byte(text), &object) == nil {
				text = "an object"
				f.add("holds "+name, object)
			}
			*f = append(*f, Fact{"holds " + name, text})
		}
	}
}

// add takes a JSON value apart. It drops nulls and what is empty, since
// providers write one after a create and the other after a read.
func (f *facts) add(name string, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, item := range value {
			f.add(name+"."+key, item)
		}
	case []any:
		for i, item := range value {
			f.add(fmt.Sprintf("%s[%d]", name, i), item)
		}
	default:
		if value != "" {
			*f = append(*f, Fact{name, fmt.Sprint(value)})
		}
	}
}

// masked sorts the facts and hides what is generated. A UUID is called after
// the first fact that holds it, so two places that agree in one run must agree
// in the other.
func (f facts) masked(mask func(string) string) []Fact {
	for i, fact := range f {
		f[i] = Fact{uuid.ReplaceAllString(mask(fact.Name), "(uuid)"), mask(fact.Value)}
	}
	slices.SortFunc(f, func(a, b Fact) int { return strings.Compare(a.String(), b.String()) })
	first := map[string]string{}
	for i, fact := range f {
		f[i].Value = uuid.ReplaceAllStringFunc(fact.Value, func(id string) string {
			if first[id] == "" {
				first[id] = "(uuid in " + fact.Name + ")"
			}
			return first[id]
		})
	}
	return f
}
