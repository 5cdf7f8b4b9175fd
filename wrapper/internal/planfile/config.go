package planfile

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"tfmend/wrapper/internal/hclfile"
)

// Each module's files are under this prefix and the module's key, which is
// empty for the root.
const configPrefix = "tfconfig/m-"

// config returns the configuration files by name. Line ends are evened out,
// since the plan may come from a checkout on another system.
func (f *File) config() (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, member := range f.archive.File {
		if name, ok := strings.CutPrefix(member.Name, configPrefix); ok {
			data, err := f.read(member.Name)
			if err != nil {
				return nil, err
			}
			files[name] = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		}
	}
	return files, nil
}

func (f *File) providers() (map[string]string, error) {
	data, err := f.read(hclfile.LockFile)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return hclfile.Providers(data)
}

// ConfigChanges says how next's configuration and provider versions differ from f's.
func (f *File) ConfigChanges(next *File) ([]string, error) {
	was, err1 := f.config()
	is, err2 := next.config()
	wasLocked, err3 := f.providers()
	isLocked, err4 := next.providers()
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return nil, err
	}
	var changes []string
	for _, name := range differing(was, is, bytes.Equal) {
		module, file := path.Split(name)
		if module != "/" {
			file += " of module " + strings.TrimSuffix(module, "/")
		}
		changes = append(changes, "the configuration file "+file+" is not as it was in the plan")
	}
	for _, source := range differing(wasLocked, isLocked, func(a, b string) bool { return a == b }) {
		changes = append(changes, fmt.Sprintf("provider %s was locked at %q and is now at %q", source, wasLocked[source], isLocked[source]))
	}
	return changes, nil
}

func differing[V any](a, b map[string]V, equal func(V, V) bool) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return equal(a[key], b[key]) })
}

// Ephemeral returns the root variables that a plan does not store.
func (f *File) Ephemeral() ([]string, error) {
	files, err := f.config()
	if err != nil {
		return nil, err
	}
	var names []string
	for name, data := range files {
		if path.Dir(name) != "/" {
			continue
		}
		body, err := hclfile.Parse(path.Base(name), data)
		if err != nil {
			return nil, err
		}
		for _, block := range hclfile.Blocks(body, hcl.BlockHeaderSchema{Type: "variable", LabelNames: []string{"name"}}) {
			if hclfile.Literal(block.Body, "ephemeral", cty.Bool).RawEquals(cty.True) {
				names = append(names, block.Labels[0])
			}
		}
	}
	return names, nil
}
