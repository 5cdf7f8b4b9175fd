// Package planfile reads and edits saved plans. The file is a zip of the plan as
// protobuf, the state that it starts from, the state before the plan's refresh,
// the configuration and the provider locks. Nothing signs it.
package planfile

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"

	"tfmend/internal/tfstate"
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
	backend []byte
	// variables holds those fields of the plan, which every apply looks through for a dead token.
	variables message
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
		if member.UncompressedSize64 > MaxSize {
			return nil, fmt.Errorf("its %s is larger than the limit of %d MiB", member.Name, MaxSize>>20)
		}
	}
	m, err := f.message()
	if err != nil {
		return nil, err
	}
	f.Version, f.backend = m.text(versionField), bytes.Clone(m.last(backendField).content)
	for _, v := range m {
		if v.number == variablesField {
			f.variables = append(f.variables, field{number: v.number, content: bytes.Clone(v.content)})
		}
	}
	return f, nil
}

// message is read anew each time, since it is as large as the state and most runs need it once.
func (f *File) message() (message, error) {
	data, err := f.read(planMember)
	if err != nil {
		return nil, err
	}
	return parseMessage(data)
}

// State returns the state that the plan starts from: refreshed, and with its
// moves and imports made.
func (f *File) State() (*tfstate.State, error) {
	data, err := f.read(stateMember)
	if err != nil {
		return nil, err
	}
	s, err := state.Parse(data)
	if s == nil && err == nil {
		err = errors.New("its state is empty")
	}
	return s, err
}

func (f *File) read(name string) ([]byte, error) {
	for _, member := range f.archive.File {
		if member.Name != name {
			continue
		}
		r, err := member.Open()
		if err != nil {
			return nil, fmt.Errorf("its %s: %w", name, err)
		}
		// The stated size is trusted only as far as deflate can compress.
		data := bytes.NewBuffer(make([]byte, 0, min(member.UncompressedSize64, 1032*uint64(len(f.Data)))+bytes.MinRead))
		_, err = data.ReadFrom(r)
		if err = errors.Join(err, r.Close()); err != nil {
			return nil, fmt.Errorf("its %s: %w", name, err)
		}
		return data.Bytes(), nil
	}
	return nil, fmt.Errorf("its %s: %w", name, os.ErrNotExist)
}
