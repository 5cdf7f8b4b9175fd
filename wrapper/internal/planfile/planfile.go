// Package planfile reads what `terraform show -json` leaves out of a saved plan.
// The file is a zip of the plan as protobuf, the state it was made from, the
// configuration and the provider locks.
package planfile

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"google.golang.org/protobuf/encoding/protowire"
)

// MaxSize limits a plan file, and each file inside it.
const MaxSize = 1 << 30

// ErrOpaque is returned for a valid plan whose content is elsewhere or sealed.
var ErrOpaque = errors.New("it is encrypted, or refers to a remote run")

// Mode is the kind of plan, numbered as in the file.
type Mode int

// The modes.
const (
	Normal Mode = iota
	Destroy
	RefreshOnly
)

// Fields of the protobuf message, the same from Terraform 1.0 to 1.15. Field 16
// is declared for -replace, but never written.
const (
	targetField  = 5
	versionField = 14
	modeField    = 17
)

// File is a saved plan.
type File struct {
	// Version is that of the Terraform that wrote it.
	Version string
	Mode    Mode
	Targets []string
	// Data is the whole file as it was when read.
	Data []byte

	archive *zip.Reader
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
	if bytes.HasPrefix(data, []byte(`{"`)) && (bytes.Contains(data, []byte(`"encrypted_data"`)) || bytes.Contains(data, []byte(`"remote_plan_format"`))) {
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
	message, err := f.read("tfplan")
	if err != nil {
		return nil, err
	}
	return f, f.readFields(message)
}

func (f *File) readFields(message []byte) error {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return fmt.Errorf("its plan is damaged: %w", protowire.ParseError(size))
		}
		_, _, tag := protowire.ConsumeTag(message)
		value := message[tag:size]
		message = message[size:]
		switch {
		case number == targetField && kind == protowire.BytesType:
			target, _ := protowire.ConsumeString(value)
			f.Targets = append(f.Targets, target)
		case number == versionField && kind == protowire.BytesType:
			f.Version, _ = protowire.ConsumeString(value)
		case number == modeField && kind == protowire.VarintType:
			mode, _ := protowire.ConsumeVarint(value)
			f.Mode = Mode(mode)
		}
	}
	return nil
}

// State returns the state that the plan starts from: refreshed, and with its
// moves and imports made.
func (f *File) State() ([]byte, error) { return f.read("tfstate") }

func (f *File) read(name string) ([]byte, error) {
	for _, member := range f.archive.File {
		if member.Name != name {
			continue
		}
		r, err := member.Open()
		if err != nil {
			return nil, fmt.Errorf("its %s: %w", name, err)
		}
		data, err := io.ReadAll(r)
		if err = errors.Join(err, r.Close()); err != nil {
			return nil, fmt.Errorf("its %s: %w", name, err)
		}
		return data, nil
	}
	return nil, fmt.Errorf("its %s: %w", name, os.ErrNotExist)
}
