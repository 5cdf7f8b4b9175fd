package relay

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	goversion "github.com/hashicorp/go-version"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/mod/sumdb/dirhash"

	"tfmend/internal/addr"
	"tfmend/internal/lazy"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/trace"
)

// Terraform trusts a provider that it is told to reattach to, so this file makes the checks that it skips.
// Where one fails there is no relay, and Terraform speaks for itself.

// Handles reports whether there is a relay for a type of provider.
func Handles(providerType string) bool {
	return providerType == "kubernetes" || providerType == "helm" || providerType == "kubectl"
}

// Locked returns the providers in a directory's lock file for which there is a relay. Most have none.
func Locked(dir config.Dir) (locked []config.Lock) {
	text, _ := os.ReadFile(dir.Path(config.LockFile)) // there is none without providers
	locks, _ := config.Locks(text)                    // Terraform reports a bad one
	return slices.DeleteFunc(locks, func(l config.Lock) bool { return !Handles(typeOf(l.Source)) })
}

// Find returns a locked provider's package, or why none of its blocks can be relayed.
func Find(lock config.Lock, conf *trace.Config, dir config.Dir, env config.Env) (Package, error) {
	typ := typeOf(lock.Source)
	blocks := blocksOf(conf, typ)
	pkg := Package{Source: lock.Source, Hashes: lock.Hashes, Instances: len(blocks)}
	var problems []error
	for _, block := range blocks {
		problems = append(problems, checkBlock(lock.Source, conf, block, env))
	}
	switch {
	case runtime.GOOS != "linux" && runtime.GOOS != "darwin":
		return pkg, errors.New("the relay runs only on Linux and macOS")
	case !slices.Contains(problems, nil):
		return pkg, problems[0]
	case overridden(typ, env):
		return pkg, errors.New("dev_overrides or TF_REATTACH_PROVIDERS overrides it")
	case !meets(lock.Version, trace.Constraints(conf, typ)):
		return pkg, errors.New("its version in the lock file does not meet the configuration's constraints")
	case slices.ContainsFunc(blocks, conf.Repeats):
		pkg.Instances = 0
	}
	installed := filepath.Join(dir.Data, "providers", lock.Source, lock.Version, runtime.GOOS+"_"+runtime.GOARCH)
	files, _ := os.ReadDir(installed) // the error below covers it
	for _, f := range files {
		if rest, found := strings.CutPrefix(f.Name(), "terraform-provider-"+typ); found && !f.IsDir() &&
			(rest == "" || rest[0] == '_' || rest[0] == '.') {
			pkg.Executable = filepath.Join(installed, f.Name())
			return pkg, nil
		}
	}
	return pkg, errors.New("it is not installed; run init")
}

// Check says why a provider block would not be relayed, as far as that shows before Terraform runs.
func Check(block addr.Provider, conf *trace.Config, dir config.Dir, env config.Env) error {
	if err := checkBlock(block.Type, conf, block, env); err != nil {
		return err
	}
	for _, lock := range Locked(dir) {
		if typeOf(lock.Source) == block.Type {
			_, err := Find(lock, conf, dir, env)
			return err
		}
	}
	return errors.New("it is not in the lock file; run init")
}

func checkBlock(source string, conf *trace.Config, block addr.Provider, env config.Env) error {
	_, err := readConnection(source, func(name string) string { return trace.ClusterArgument(conf, block, name) }, env)
	return err
}

// blocksOf returns the configurations of a provider, with the root module's default even if it has no block.
func blocksOf(conf *trace.Config, typ string) []addr.Provider {
	blocks := slices.DeleteFunc(conf.Providers(), func(p addr.Provider) bool { return p.Type != typ })
	if implied := (addr.Provider{Type: typ}); !slices.Contains(blocks, implied) {
		blocks = append(blocks, implied)
	}
	return blocks
}

// majorOnly matches "~> 2", which for a provider stays below 3.
var majorOnly = lazy.Regexp(`(~>\s*\d+)\s*(,|$)`)

func meets(version string, constraints []string) bool {
	v, err := goversion.NewVersion(version)
	return err == nil && v.Prerelease() == "" && !slices.ContainsFunc(constraints, func(text string) bool {
		c, err := goversion.NewConstraint(majorOnly().ReplaceAllString(text, "$1.0$2"))
		return err != nil || !c.Check(v)
	})
}

// overridden reports whether the user tells Terraform to take a provider of this type from somewhere else.
func overridden(typ string, env config.Env) bool {
	var own map[string]json.RawMessage
	if text := env.Get(reattachVariable); text != "" && json.Unmarshal([]byte(text), &own) != nil {
		return true
	}
	isType := func(source string) bool { return strings.EqualFold(typeOf(source), typ) }
	return slices.ContainsFunc(slices.Collect(maps.Keys(own)), isType) ||
		slices.ContainsFunc(cliConfigFiles(env), func(path string) bool {
			text, _ := os.ReadFile(path) // most do not exist
			// The files are in HCL 1 or JSON, whose words HCL 2 can split but not parse.
			tokens, _ := hclsyntax.LexConfig(text, path, hcl.InitialPos)
			at := slices.IndexFunc(tokens, func(t hclsyntax.Token) bool { return string(t.Bytes) == "dev_overrides" })
			return at >= 0 && slices.ContainsFunc(tokens[at:], func(t hclsyntax.Token) bool {
				return t.Type != hclsyntax.TokenComment && isType(string(t.Bytes))
			})
		})
}

// cliConfigFiles lists where Terraform and OpenTofu look for their own settings.
func cliConfigFiles(env config.Env) []string {
	if named := cmp.Or(env.Get("TF_CLI_CONFIG_FILE"), env.Get("TERRAFORM_CONFIG")); named != "" {
		return []string{named}
	}
	home, tofu := env.Get("HOME"), filepath.Join(env.Get("XDG_CONFIG_HOME"), "opentofu")
	files := []string{filepath.Join(home, ".terraformrc"), filepath.Join(home, ".tofurc"), filepath.Join(tofu, "tofurc")}
	for _, dir := range []string{filepath.Join(home, ".terraform.d"), tofu} {
		more, _ := filepath.Glob(filepath.Join(dir, "*.tfrc*")) // a bad pattern finds none
		files = append(files, more...)
	}
	return files
}

// verify compares a package with the lock file's checksums. As for Terraform, a lock without any allows all.
func verify(p Package) error {
	if len(p.Hashes) == 0 {
		return nil
	}
	dir, err := filepath.EvalSymlinks(filepath.Dir(p.Executable))
	if err != nil {
		return err
	}
	sum, err := dirhash.HashDir(dir, "", dirhash.Hash1)
	if err == nil && !slices.Contains(p.Hashes, sum) {
		err = fmt.Errorf("its package matches no checksum in %s", config.LockFile)
	}
	return err
}
