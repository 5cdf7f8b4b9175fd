//go:build unix

package stack

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
)

// A Bucket is as much of S3 as the s3 backend uses. It answers ExpiredToken to
// any session token but the current one, and checks no signature.
type Bucket struct {
	*httptest.Server

	mu      sync.Mutex
	token   string
	objects map[string][]byte
}

// NewBucket starts an empty bucket.
func NewBucket() *Bucket {
	b := &Bucket{objects: map[string][]byte{}}
	b.Expire()
	b.Server = httptest.NewServer(http.HandlerFunc(b.serve))
	return b
}

// Expire ends the current session token and returns the next.
func (b *Bucket) Expire() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.token = "session-" + rand.Text()
	return b.token
}

// Object returns what is stored at /BUCKET/KEY, or "".
func (b *Bucket) Object(path string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.objects[path])
}

func (b *Bucket) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a client that hangs up needs no answer
	refuse := func(status int, code, message string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	object, exists := b.objects[r.URL.Path]
	switch {
	case r.Header.Get("X-Amz-Security-Token") != b.token:
		refuse(http.StatusBadRequest, "ExpiredToken", "The provided token has expired.")
	case r.URL.Query().Has("list-type"):
		fmt.Fprint(w, "<ListBucketResult></ListBucketResult>")
	case r.Method == http.MethodPut && exists && r.Header.Get("If-None-Match") == "*":
		refuse(http.StatusPreconditionFailed, "PreconditionFailed", "The object exists.")
	case r.Method == http.MethodPut:
		b.objects[r.URL.Path] = body
	case r.Method == http.MethodDelete:
		delete(b.objects, r.URL.Path)
		w.WriteHeader(http.StatusNoContent)
	case !exists:
		refuse(http.StatusNotFound, "NoSuchKey", "There is no such key.")
	default:
		w.Header().Set("Content-Length", strconv.Itoa(len(object)))
		_, _ = w.Write(object)
	}
}
