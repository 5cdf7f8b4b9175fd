//go:build unix

package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tfmend/integration/internal/stack"
)

// Require adds providers to versions.tf and installs them as init would, so a
// project with local state and no modules needs no init.
func (p *Project) Require(providers ...stack.Provider) {
	p.t.Helper()
	mirror, err := stack.ProviderMirror()
	check(p.t, err)
	for _, provider := range providers {
		if slices.Contains(p.providers, provider) {
			continue
		}
		p.providers = append(p.providers, provider)
		_, dir, err := provider.Locate()
		check(p.t, err)
		link := p.Path(filepath.Join(".terraform", "providers", dir))
		check(p.t, os.MkdirAll(filepath.Dir(link), 0o755))
		check(p.t, os.Symlink(filepath.Join(mirror, dir), link))
	}

	var required strings.Builder
	for _, provider := range p.providers {
		fmt.Fprintf(&required, "    %s = { source = \"hashicorp/%[1]s\", version = %q }\n", provider.Type, provider.Version)
	}
	p.Write("versions.tf", "terraform {\n  required_providers {\n"+required.String()+"  }\n}\n")
	p.writeLockFile()
}

// Init runs plain `terraform init`, which modules and backends need.
func (p *Project) Init(args ...string) {
	p.t.Helper()
	p.Terraform(append([]string{"init", "-input=false"}, args...)...).WantCode(0)
	p.writeLockFile()
}

// writeLockFile leaves the hashes out: given any, every Terraform command
// would first hash each provider's 80 MB.
func (p *Project) writeLockFile() {
	p.t.Helper()
	var lock strings.Builder
	for _, provider := range p.providers {
		address, _, err := provider.Locate()
		check(p.t, err)
		fmt.Fprintf(&lock, "provider %q {\n  version     = %q\n  constraints = %[2]q\n}\n", address, provider.Version)
	}
	p.Write(".terraform.lock.hcl", lock.String())
}
