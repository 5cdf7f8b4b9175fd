//go:build unix

package stack

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	"google.golang.org/protobuf/encoding/protowire"
)

// createdName reads the object's name from the body of a POST, and leaves the
// body to be read again.
func createdName(r *http.Request) string {
	if r.Method != http.MethodPost {
		return ""
	}
	body, _ := io.ReadAll(r.Body) // the server refuses a body that was cut short
	r.Body = io.NopCloser(bytes.NewReader(body))
	if envelope, isProtobuf := bytes.CutPrefix(body, []byte("k8s\x00")); isProtobuf {
		const object, metadata, name = 2, 1, 1
		return string(field(field(field(envelope, object), metadata), name))
	}
	var object struct{ Metadata Metadata }
	_ = json.Unmarshal(body, &object) // what is not an object has no name
	return object.Metadata.Name
}

// field finds a field among the length-prefixed ones that begin a protobuf message.
func field(message []byte, want protowire.Number) []byte {
	for {
		number, _, tagSize := protowire.ConsumeTag(message)
		if tagSize < 0 {
			return nil
		}
		value, size := protowire.ConsumeBytes(message[tagSize:])
		if size < 0 || number == want {
			return value
		}
		message = message[tagSize+size:]
	}
}
