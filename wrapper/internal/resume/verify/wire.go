package verify

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
)

// Terraform's numbers for the actions.
const (
	noOp, create, read, update, remove, removeThenCreate, createThenRemove, forget = 0, 1, 2, 3, 5, 6, 7, 8
)

// entry is one resource change of a plan.
type entry struct {
	address, deposed string
	action           uint64
	// whole and result are hashes of the entry, and of its last value.
	whole, result [sha256.Size]byte
}

// plan is what the verifier reads of a plan file.
type plan struct {
	entries []entry
	// fixed is a hash of the fields that no remainder may change.
	fixed [sha256.Size]byte
	// members holds the checksum of each other file in the archive, but for the state.
	members map[string]uint32
	archive *zip.Reader
}

var errDamaged = errors.New("its plan is damaged")

// each calls visit for every field of a protobuf message. A number's content is its varint.
func each(message []byte, visit func(number protowire.Number, content []byte) error) error {
	for len(message) > 0 {
		number, kind, tag := protowire.ConsumeTag(message)
		if tag < 0 {
			return errDamaged
		}
		size := protowire.ConsumeFieldValue(number, kind, message[tag:])
		if size < 0 {
			return errDamaged
		}
		content := message[tag : tag+size]
		if kind == protowire.BytesType {
			content, _ = protowire.ConsumeBytes(content)
		}
		if err := visit(number, content); err != nil {
			return err
		}
		message = message[tag+size:]
	}
	return nil
}

func readPlan(data []byte) (p plan, err error) {
	if p.archive, err = zip.NewReader(bytes.NewReader(data), int64(len(data))); err != nil {
		return p, err
	}
	p.members = map[string]uint32{}
	for _, member := range p.archive.File {
		if member.Name != "tfplan" && member.Name != "tfstate" {
			p.members[member.Name] = member.CRC32
		}
	}
	message, err := p.member("tfplan")
	if err != nil {
		return p, err
	}
	fixed := sha256.New()
	err = each(message, func(number protowire.Number, content []byte) error {
		switch number {
		case 3:
			e, err := readEntry(content)
			p.entries = append(p.entries, e)
			return err
		case 2, 4, 13, 22, 25: // variables, outputs, the backend, function results, and whether it can be applied
		default:
			fixed.Write(protowire.AppendBytes(protowire.AppendVarint(nil, uint64(number)), content))
		}
		return nil
	})
	fixed.Sum(p.fixed[:0])
	return p, err
}

func (p plan) member(name string) ([]byte, error) {
	file, err := p.archive.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, _ := file.Stat() // an open member always has one
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return data, err
}

func readEntry(message []byte) (entry, error) {
	e := entry{whole: sha256.Sum256(message)}
	err := each(message, func(number protowire.Number, content []byte) error {
		switch number {
		case 13:
			e.address = string(content)
		case 7:
			e.deposed = string(content)
		case 9:
			return each(content, func(number protowire.Number, content []byte) error {
				switch number {
				case 1:
					e.action, _ = protowire.ConsumeVarint(content)
				case 2:
					e.result = sha256.Sum256(content)
				}
				return nil
			})
		}
		return nil
	})
	return e, err
}
