// Package planfile reads and edits saved plans. The file is a zip of the plan as
// protobuf, the state that it starts from, the state before the plan's refresh,
// the configuration and the provider locks. Nothing signs it.
package planfile

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	ctymsgpack "github.com/zclconf/go-cty/cty/msgpack"

	"tfmend/internal/tfstate"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/state"
)

// MaxSize limits a plan file, and each file inside it.
const MaxSize = 1 << 30

// ErrOpaque is returned for a valid plan whose content is elsewhere or sealed.
var ErrOpaque = errors.New("it is encrypted, or refers to a remote run")

const planMember, stateMember = "tfplan", "tfstate"

// File is a saved plan.
type File struct {
	// Version is that of the Terraform that wrote it.
	Version string
	// Data is the whole file as it was when read.
	Data []byte

	archive *zip.Reader
	// small holds the plan's backend and variables, which are wanted without the cost of decoding it.
	small message
}

// Open reads a saved plan.
func Open(path string) (*File, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > MaxSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", MaxSize>>20)
	} else if err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(data)
}

// Parse reads a saved plan from memory.
func Parse(data []byte) (_ *File, err error) {
	if bytes.HasPrefix(data, []byte(`{"`)) &&
		(bytes.Contains(data, []byte(`"encrypted_data"`)) || bytes.Contains(data, []byte(`"remote_plan_format"`))) {
		return nil, ErrOpaque
	}
	f := &File{Data: data}
	if f.archive, err = zip.NewReader(bytes.NewReader(data), int64(len(data))); err != nil {
		return nil, errors.New("it is not a plan file, or is cut short")
	}
	for _, member := range f.archive.File {
		// The stated size is allocated, so it is trusted only as far as deflate can compress.
		if member.UncompressedSize64 > min(MaxSize, 1032*uint64(len(data))) {
			return nil, fmt.Errorf("its %s is damaged, or larger than the limit of %d MiB", member.Name, MaxSize>>20)
		}
	}
	m, err := f.message()
	if err != nil {
		return nil, err
	}
	f.Version = m.text(versionField)
	for _, v := range m {
		if v.number == variablesField || v.number == backendField {
			f.small = append(f.small, field{number: v.number, content: bytes.Clone(v.content)})
		}
	}
	return f, nil
}

// message is read anew each time, since it is as large as the state and most runs need it once.
func (f *File) message() (message, error) {
	data, err := fs.ReadFile(f.archive, planMember)
	if err != nil {
		return nil, err
	}
	return parseMessage(data)
}

// State returns the state that the plan starts from: refreshed, and with its
// moves and imports made.
func (f *File) State() (*tfstate.State, error) {
	data, err := fs.ReadFile(f.archive, stateMember)
	if err != nil {
		return nil, err
	}
	s, err := state.Parse(data)
	if s == nil && err == nil {
		err = errors.New("its state is empty")
	}
	return s, err
}

// Plan decodes the plan, unless an edited copy of it might be wrong.
func (f *File) Plan() (*Plan, error) {
	m, err := f.message()
	if err != nil {
		return nil, err
	}
	return decodePlan(m)
}

// Sources returns the configuration that the plan was made from.
func (f *File) Sources() (config.Sources, error) {
	sources := config.Sources{}
	for _, member := range f.archive.File {
		// Each module's files are under this prefix and the module's key, which is empty for the root.
		if name, ok := strings.CutPrefix(member.Name, "tfconfig/m-"); ok {
			data, err := fs.ReadFile(f.archive, member.Name)
			if err != nil {
				return nil, err
			}
			module, file, _ := strings.Cut(name, "/")
			sources.Add(module, file, data)
		}
	}
	return sources, nil
}

// Providers returns the version of each provider that the plan was made with, by source address.
func (f *File) Providers() (map[string]string, error) {
	data, err := fs.ReadFile(f.archive, config.LockFile)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return config.LockedVersions(data)
}

// Checksums returns that of each file in the archive, but for the plan and its state.
func (f *File) Checksums() map[string]uint32 {
	sums := map[string]uint32{}
	for _, member := range f.archive.File {
		if member.Name != planMember && member.Name != stateMember {
			sums[member.Name] = member.CRC32
		}
	}
	return sums
}

// Variables returns the values that the plan was given, as JSON. Ephemeral ones are not stored.
func (f *File) Variables() (map[string]json.RawMessage, error) {
	values := map[string]json.RawMessage{}
	for name, stored := range f.small.pairs(variablesField) {
		text, err := decodeValue(stored, func([]byte) (cty.Type, error) { return cty.DynamicPseudoType, nil })
		if err != nil {
			return nil, fmt.Errorf("its value of the variable %s is damaged", name)
		}
		values[name] = text
	}
	return values, nil
}

// Backend returns where the plan's apply writes the state. The Path is not known.
func (f *File) Backend() (state.Location, error) {
	m, err := parseMessage(f.small.last(backendField).content)
	if err != nil {
		return state.Location{}, err
	}
	settings, err := decodeValue(m.last(2).content, ctymsgpack.ImpliedType)
	if err != nil {
		return state.Location{}, errors.New("the plan file names no backend that tfmend can read")
	}
	return state.Location{Backend: m.text(1), Config: string(settings), Workspace: m.text(3)}, nil
}

// decodeValue turns a stored value into JSON. cty panics on some damaged input.
func decodeValue(stored []byte, typeOf func([]byte) (cty.Type, error)) (text []byte, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("a value is damaged")
		}
	}()
	m, err := parseMessage(stored)
	if err != nil {
		return nil, err
	}
	typ, err := typeOf(m.last(1).content)
	if err != nil {
		return nil, err
	}
	value, err := ctymsgpack.Unmarshal(m.last(1).content, typ)
	if err != nil {
		return nil, err
	}
	return ctyjson.SimpleJSONValue{Value: value}.MarshalJSON()
}

// Rewrite returns a copy of the file that holds this plan and starts from this state.
func (f *File) Rewrite(p *Plan, from *tfstate.State) (*File, error) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) {
		return flate.NewWriter(w, flate.BestSpeed)
	})
	for _, member := range f.archive.File {
		var err error
		var w io.Writer
		if member.Name != planMember && member.Name != stateMember {
			err = archive.Copy(member)
		} else if w, err = archive.Create(member.Name); err == nil && member.Name == stateMember {
			_, err = from.WriteTo(w)
		} else if err == nil {
			err = p.write(w)
		}
		if err != nil {
			return nil, fmt.Errorf("its %s: %w", member.Name, err)
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	return Parse(out.Bytes())
}
