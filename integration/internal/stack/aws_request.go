//go:build unix

package stack

import (
	"maps"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// An AWSRequest is one call that reached an AWS gateway.
type AWSRequest struct {
	Service string // as it is signed: "ec2", "s3", "dynamodb"
	Action  string // "CreateVpc"; for S3 and other REST services, "PUT /bucket?tagging"
	Agent   string // the User-Agent header
	Session AWSSession
	Write   bool // it asks for a change

	// The outcome, which traps cannot see.
	Expired bool // it was refused for its session
	Landed  bool // it is a write that succeeded
}

// An AWSMatch picks requests. A gateway never calls two at once.
type AWSMatch func(AWSRequest) bool

// AnyAWS matches every request.
func AnyAWS(AWSRequest) bool { return true }

// ExpiredAWS matches the requests that were refused for their session.
func ExpiredAWS(r AWSRequest) bool { return r.Expired }

// Action matches the requests for one action.
func Action(name string) AWSMatch {
	return func(r AWSRequest) bool { return r.Action == name }
}

// NthAWS matches only the nth request, counting from one, that match picks.
func NthAWS(n int, match AWSMatch) AWSMatch {
	return func(r AWSRequest) bool {
		if !match(r) {
			return false
		}
		n--
		return n == 0
	}
}

var (
	credentialScope = regexp.MustCompile(`Credential=([^/]+)/\d+/[^/]+/([^/]+)/`)
	readAction      = regexp.MustCompile(`^(Describe|Get|List|BatchGet|Query|Scan|GET |HEAD )`)
)

// parseAWS reads a request in any of AWS's protocols.
func parseAWS(r *http.Request, body []byte) (request AWSRequest, accessKeyID string) {
	if scope := credentialScope.FindStringSubmatch(r.Header.Get("Authorization")); scope != nil {
		accessKeyID, request.Service = scope[1], scope[2]
	}
	switch {
	case r.Header.Get("X-Amz-Target") != "":
		request.Action = strings.TrimPrefix(path.Ext(r.Header.Get("X-Amz-Target")), ".")
	case isQuery(r):
		form, _ := url.ParseQuery(string(body)) // moto refuses a malformed form
		request.Action = form.Get("Action")
	default:
		query := r.URL.Query()
		query.Del("x-id")
		request.Action = r.Method + " " + r.URL.Path
		if len(query) > 0 {
			request.Action += "?" + strings.Join(slices.Sorted(maps.Keys(query)), "&")
		}
	}
	request.Agent, request.Write = r.UserAgent(), !readAction.MatchString(request.Action)
	return request, accessKeyID
}

// isQuery reports whether a request is in the protocol of EC2, IAM, STS and SNS.
func isQuery(r *http.Request) bool {
	return strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded")
}
