package rules

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// value is a planned value with Terraform's two masks over it. A mask is true,
// or a tree of masks in the value's shape. Providers' schemas give the shape,
// so these stay untyped.
type value struct {
	data, unknown, sensitive any
	// prior is what an update in place starts from, and counts only if updates is set.
	prior   any
	updates bool
}

func plannedValue(c Change) value {
	v := c.values
	return value{v.After, v.AfterUnknown, v.AfterSensitive, v.Before, c.Action == Update || c.Action == Keep}
}

// untouched reports whether the change leaves this value as it is.
func (v value) untouched() bool {
	return v.updates && !marked(v.unknown) && reflect.DeepEqual(v.prior, v.data)
}

func (v value) child(pick func(any) any) value {
	c := value{pick(v.data), pick(v.unknown), pick(v.sensitive), pick(v.prior), v.updates}
	if v.sensitive == true {
		c.sensitive = true
	}
	return c
}

func (v value) field(name string) value {
	return v.child(func(tree any) any {
		object, _ := tree.(map[string]any)
		return object[name]
	})
}

func (v value) element(i int) value {
	return v.child(func(tree any) any {
		if list, _ := tree.([]any); i < len(list) {
			return list[i]
		}
		return nil
	})
}

// names lists an object's fields. An unknown one appears in the mask alone.
func (v value) names(into map[string]bool) {
	data, _ := v.data.(map[string]any)
	for name := range data {
		into[name] = true
	}
	unknown, _ := v.unknown.(map[string]any)
	for name, mask := range unknown {
		if mask == true {
			into[name] = true
		}
	}
}

// valueComparer finds where a new value departs from an approved one.
type valueComparer struct {
	isSet func(path []string) bool
}

// mismatch is a place where two values part.
type mismatch struct {
	where    string
	was, now value
}

// valueDifferences describes each value that was known in a and is another in n.
func (c *comparer) valueDifferences(a, n Change) []string {
	vc := valueComparer{func(path []string) bool { return c.IsSet != nil && c.IsSet(a.provider, a.typ, path) }}
	var texts []string
	for _, m := range vc.compare(plannedValue(a), plannedValue(n), nil, "") {
		texts = append(texts, m.String())
	}
	return texts
}

func (vc valueComparer) compare(was, now value, path []string, where string) []mismatch {
	here := func() []mismatch {
		// A refresh brings in what the server keeps, such as a resource version.
		// Where neither plan changes a value, nothing unapproved is done to it.
		if was.untouched() && now.untouched() {
			return nil
		}
		return []mismatch{{where, was, now}}
	}
	if was.unknown == true {
		return nil
	}
	if now.unknown == true {
		return here()
	}
	var found []mismatch
	switch data := was.data.(type) {
	case map[string]any:
		if _, ok := now.data.(map[string]any); !ok {
			return here()
		}
		names := map[string]bool{}
		was.names(names)
		now.names(names)
		for _, name := range slices.Sorted(maps.Keys(names)) {
			found = append(found, vc.compare(was.field(name), now.field(name), append(path, name), where+"."+name)...)
		}
	case []any:
		if list, ok := now.data.([]any); !ok || len(list) != len(data) {
			return here()
		}
		for i := range data {
			found = append(found, vc.compare(was.element(i), now.element(i), append(path, ""), fmt.Sprintf("%s[%d]", where, i))...)
		}
		if len(found) > 0 && len(data) > 1 && vc.pairUp(was, now, len(data), path) && vc.isSet(path) {
			return nil
		}
	default:
		// was.data is a scalar or nil, so this comparison cannot panic.
		if was.data != now.data {
			return here()
		}
	}
	// The keys of a sensitive map are secret too.
	if len(found) > 0 && (was.sensitive == true || now.sensitive == true) {
		return here()
	}
	return found
}

// pairUp reports whether each approved element has a new one of its own. An
// element with unknown values can fit several, so a greedy choice is not enough.
func (vc valueComparer) pairUp(was, now value, n int, path []string) bool {
	was.updates, now.updates = false, false // in a set, a position says nothing of what was there
	holder := slices.Repeat([]int{-1}, n)
	var place func(i int, tried []bool) bool
	place = func(i int, tried []bool) bool {
		for j := range n {
			if tried[j] || len(vc.compare(was.element(i), now.element(j), append(path, ""), "")) > 0 {
				continue
			}
			tried[j] = true
			if holder[j] < 0 || place(holder[j], tried) {
				holder[j] = i
				return true
			}
		}
		return false
	}
	for i := range n {
		if !place(i, make([]bool, n)) {
			return false
		}
	}
	return true
}

func (m mismatch) String() string {
	where := strings.TrimPrefix(m.where, ".")
	if marked(m.was.sensitive) || marked(m.now.sensitive) {
		return where + " is not as approved (sensitive value)"
	}
	return fmt.Sprintf("%s was approved as %s and is now %s", where, m.was.show(), m.now.show())
}

// marked reports whether a mask is true anywhere.
func marked(mask any) bool {
	switch m := mask.(type) {
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(m)), marked)
	case []any:
		return slices.ContainsFunc(m, marked)
	default:
		return m == true
	}
}

// shownLength keeps a difference to one readable line.
const shownLength = 80

func (v value) show() string {
	if v.unknown == true {
		return "unknown"
	}
	text, _ := json.Marshal(v.data) // it was decoded from JSON
	if runes := []rune(string(text)); len(runes) > shownLength {
		return string(runes[:shownLength]) + "…"
	}
	return string(text)
}
