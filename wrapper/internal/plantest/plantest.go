// Package plantest builds small states, plan files and apply transcripts for unit tests.
package plantest

import (
	"archive/zip"
	"bytes"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
)

// StateText returns a state file. Each object is an address and then words: "tainted",
// "deposed=KEY", or an attribute such as "v=old". Its id is its name unless it is given one.
func StateText(serial int, objects ...string) string {
	var addresses []string
	instances := map[string][]string{}
	for _, object := range objects {
		words := strings.Fields(object)
		address, fields, attributes := words[0], "", []string{}
		for _, word := range words[1:] {
			switch name, value, _ := strings.Cut(word, "="); name {
			case "tainted":
				fields += `"status": "tainted", `
			case "deposed":
				fields += fmt.Sprintf(`"deposed": %q, `, value)
			default:
				attributes = append(attributes, fmt.Sprintf("%q: %q", name, value))
			}
		}
		if !strings.Contains(object, " id=") {
			attributes = append(attributes, fmt.Sprintf(`"id": %q`, address[strings.LastIndexByte(address, '.')+1:]))
		}
		if instances[address] == nil {
			addresses = append(addresses, address)
		}
		instance := `{` + fields + `"attributes": {` + strings.Join(attributes, ", ") + `}}`
		instances[address] = append(instances[address], instance)
	}
	var resources []string
	for _, address := range addresses {
		local, isData := strings.CutPrefix(address, "data.")
		typ, name, _ := strings.Cut(local, ".")
		provider, _, _ := strings.Cut(typ, "_")
		resources = append(resources,
			fmt.Sprintf(`{"mode": %q, "type": %q, "name": %q, "provider": %q, "instances": [%s]}`,
				map[bool]string{true: "data", false: "managed"}[isData], typ, name,
				`provider["example.com/test/`+provider+`"]`, strings.Join(instances[address], ", ")))
	}
	return fmt.Sprintf(`{"version": 4, "serial": %d, "lineage": "l", "outputs": {}, "resources": [%s]}`,
		serial, strings.Join(resources, ", "))
}

// State is [StateText], parsed.
func State(serial int, objects ...string) *tfstate.State {
	return Must(tfstate.ParseText(StateText(serial, objects...)))
}

// Must returns the value of a call that a test's own input cannot make fail.
func Must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// Actions names the actions by their number in a plan file.
var Actions = []string{"keep", "create", "read", "update", "", "delete", "replace", "create-first", "forget"}

// Field encodes a protobuf field that holds the parts.
func Field(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

// Number encodes a protobuf field that holds a number.
func Number(number protowire.Number, value int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(value))
}

// Message returns the protobuf of a plan. Each change is one of the [Actions], an
// address, and optionally the key of a deposed object.
func Message(changes ...string) []byte {
	message := slices.Concat(Number(1, 3), Field(14, []byte("1.13.5")))
	for _, change := range changes {
		words := append(strings.Fields(change), "")
		values := slices.Concat(Field(2, Field(1, []byte("\xa3old"))), Field(2, Field(1, []byte("\xa3new"))))
		if slices.Contains([]string{"keep", "create", "delete"}, words[0]) {
			values = values[:len(values)/2]
		}
		message = append(message, Field(3,
			Field(13, []byte(words[1])), Field(7, []byte(words[2])),
			Field(9, Number(1, slices.Index(Actions, words[0])), values))...)
	}
	return message
}

// File returns a plan file that holds a [Message] and a state.
func File(message []byte, state *tfstate.State) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	names := []string{"tfplan", "tfstate", "tfconfig/m-/main.tf"}
	for i, content := range [][]byte{message, state.Bytes(), []byte("# approved\n")} {
		Must(Must(archive.Create(names[i])).Write(content))
	}
	Must(0, archive.Close())
	return out.Bytes()
}

// Progress returns what an apply reported. Each step is a verb and an address:
// "creating", "created", "updating", "updated", "deleting" or "deleted".
func Progress(steps ...string) *tfplan.Progress {
	p := &tfplan.Progress{}
	for _, step := range steps {
		verb, address, _ := strings.Cut(step, " ")
		action := map[string]tfplan.Action{"creat": tfplan.Create, "updat": tfplan.Update, "delet": tfplan.Delete}[verb[:5]]
		if p.Start(address, action); strings.HasSuffix(verb, "ed") {
			p.Finish(address, action)
		}
	}
	return p
}

// Changes returns a printed plan. Each change is an action and an address.
func Changes(changes ...string) (printed []tfplan.Change) {
	for _, change := range changes {
		words := append(strings.Fields(change), "")
		printed = append(printed, tfplan.Change{Action: tfplan.Action(words[0]), Address: words[1], Deposed: words[2]})
	}
	return printed
}

// List splits a test table's "a; b" into its items.
func List(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, "; ")
}
