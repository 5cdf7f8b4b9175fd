//go:build unix

package stack

import (
	"net/http"
	"path"
	"strings"
)

// A Request is one call that reached a gateway.
type Request struct {
	Method, Path string
	Creates      string // the name of the object in a POST
	DryRun       bool
	Token        string

	// A trap matches a request before these are known.
	Expired bool // it did not carry the current token
	Status  int  // of the answer, or 0 if there has been none
}

// Object is the path of the object that a request is about, or of the
// collection that it lists.
func (r Request) Object() string { return path.Join(r.Path, r.Creates) }

// A Match picks requests. A gateway never calls two at once.
type Match func(Request) bool

// Any matches every request.
func Any(Request) bool { return true }

// Expired matches the requests that were left to get the server's 401.
func Expired(r Request) bool { return r.Expired }

// Landed matches the writes that the server carried out.
func Landed(r Request) bool { return r.Method != http.MethodGet && !r.DryRun && r.Status/100 == 2 }

// On matches a method on one object, such as "configmaps/app". Unlike Call, it
// can tell one POST to a collection from another.
func On(method, object string) Match {
	return func(r Request) bool { return r.Method == method && strings.HasSuffix(r.Object(), "/"+object) }
}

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
