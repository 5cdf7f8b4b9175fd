//go:build unix

package stack

import (
	"net/http"
	"strings"
)

// A Request is one call that reached a gateway.
type Request struct {
	Method, Path string
	Expired      bool // it did not carry the current token
}

// A Match picks requests. A gateway never calls two at once.
type Match func(Request) bool

// Any matches every request.
func Any(Request) bool { return true }

// Expired matches the requests that were left to get the server's 401.
func Expired(r Request) bool { return r.Expired }

// Call matches a method, or any if empty, on a path that contains part.
func Call(method, part string) Match {
	return func(r Request) bool {
		return (method == "" || r.Method == method) && strings.Contains(r.Path, part)
	}
}

// Write matches everything but a GET on a path that contains part.
func Write(part string) Match {
	return func(r Request) bool { return r.Method != http.MethodGet && strings.Contains(r.Path, part) }
}

// Nth matches only the nth request, counting from one, that match picks.
func Nth(n int, match Match) Match {
	return func(r Request) bool {
		if !match(r) {
			return false
		}
		n--
		return n == 0
	}
}
