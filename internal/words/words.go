// Package words builds the parts of messages that several packages share.
package words

import (
	"fmt"
	"slices"
	"strings"
)

// maxNamed keeps a message readable when one token fails a thousand resources.
const maxNamed = 10

// List joins as many items as keep a message readable, and counts the rest.
func List(items []string) string {
	if n := len(items); n > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxNamed], ", "), n-maxNamed)
	}
	return strings.Join(items, ", ")
}

// About puts addresses, if there are any, before a message.
func About(addresses []string, text string) string {
	if len(addresses) == 0 {
		return text
	}
	return List(addresses) + ": " + text
}

// Distinct returns a sorted copy of items without repeats.
func Distinct(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
