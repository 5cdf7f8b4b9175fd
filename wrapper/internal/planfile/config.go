package planfile

import (
	"errors"
	"os"
	"strings"

	"tfmend/wrapper/internal/config"
)

// Each module's files are under this prefix and the module's key, which is
// empty for the root.
const configPrefix = "tfconfig/m-"

// Sources returns the configuration that the plan was made from.
func (f *File) Sources() (config.Sources, error) {
	sources := config.Sources{}
	for _, member := range f.archive.File {
		if name, ok := strings.CutPrefix(member.Name, configPrefix); ok {
			data, err := f.read(member.Name)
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
	data, err := f.read(config.LockFile)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return config.LockedVersions(data)
}
