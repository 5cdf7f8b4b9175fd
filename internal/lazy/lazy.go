// Package lazy compiles regular expressions on first use. Most commands match
// none, and must not pay for compiling them at start-up.
package lazy

import (
	"regexp"
	"strings"
	"sync"
)

// Regexp returns a function that gives the expression matching any of the alternatives.
func Regexp(alternatives ...string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile("(?:" + strings.Join(alternatives, ")|(?:") + ")")
	})
}
