package relay

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strconv"

	"github.com/vmihailenco/msgpack/v5"
	"google.golang.org/protobuf/encoding/protowire"

	"tfmend/wrapper/internal/config"
)

// configureCall is the request that configures a provider. Its field 2 holds,
// in its field 1, the provider block as a msgpack map. It does not name the block's alias.
type configureCall struct{ request []byte }

const configField, msgpackField = 2, 1

// arguments is a block whose values are left as they are.
type arguments map[string]msgpack.RawMessage

// errUnknown is for a block that depends on something which does not exist yet.
var errUnknown = errors.New("its settings are unknown while planning, as when its cluster is not in the stored state")

// edit decodes the arguments that say how to reach the cluster, and returns the block after change has had them.
// Helm has them in "kubernetes", which is a list of at most one in its version 2.
func edit(block []byte, change func(arguments)) ([]byte, error) {
	var list []msgpack.RawMessage
	if msgpack.Unmarshal(block, &list) == nil {
		if len(list) == 0 {
			return block, nil
		}
		inner, err := edit(list[0], change)
		if err != nil {
			return nil, err
		}
		return msgpack.Marshal([]msgpack.RawMessage{inner})
	}
	var args arguments
	if msgpack.Unmarshal(block, &args) != nil {
		return nil, errUnknown
	}
	for name, value := range args {
		if len(value) == 0 {
			args[name], _ = msgpack.Marshal(nil) // which was decoded as nothing
		}
	}
	if inner, nested := args["kubernetes"]; nested {
		var err error
		if args["kubernetes"], err = edit(inner, change); err != nil {
			return nil, err
		}
	} else {
		change(args)
	}
	return msgpack.Marshal(args)
}

func (c configureCall) block() []byte { return field(field(c.request, configField), msgpackField) }

// connection returns how the block reaches its cluster, or why it cannot be relayed.
func (c configureCall) connection(source string, env config.Env) (connection, error) {
	var args arguments
	if _, err := edit(c.block(), func(found arguments) { args = found }); err != nil {
		return connection{}, err
	}
	known := true
	text := func(name string) string {
		var value any
		known = known && (args[name] == nil || msgpack.Unmarshal(args[name], &value) == nil)
		switch value := value.(type) {
		case string:
			return value
		case bool:
			return strconv.FormatBool(value)
		case []any:
			return "a list"[:min(len(value), 1)]
		}
		return ""
	}
	conn, err := readConnection(source, text, env)
	switch {
	case !known:
		return conn, errUnknown
	case err == nil && args["proxy_url"] == nil:
		return conn, errors.New("this version of the provider has no proxy_url")
	}
	return conn, err
}

// with returns the request with other values for some arguments.
func (c configureCall) with(values map[string]string) ([]byte, error) {
	block, err := edit(c.block(), func(args arguments) {
		for name, value := range values {
			args[name], _ = msgpack.Marshal(value) // a string always encodes
		}
	})
	// Of a field that occurs twice, protobuf takes the last.
	return appendField(bytes.Clone(c.request), configField, appendField(nil, msgpackField, block)), err
}

func appendField(message []byte, number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), content)
}

// field returns the content of a protobuf message's field, or nil.
func field(message []byte, want protowire.Number) (content []byte) {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if number == want && kind == protowire.BytesType {
			content, _ = protowire.ConsumeBytes(message[protowire.SizeTag(number):])
		}
		message = message[size:]
	}
	return content
}

// frame puts gRPC's head before a message: a byte that says it is not compressed, and its length.
func frame(message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

func readFrame(r io.Reader) ([]byte, error) {
	var head [5]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	var message bytes.Buffer
	_, err := io.CopyN(&message, r, int64(binary.BigEndian.Uint32(head[1:])))
	return message.Bytes(), err
}
