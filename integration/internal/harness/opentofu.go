//go:build unix

package harness

import (
	"strconv"
	"strings"
)

// QualifySources spells out the registry of each required provider, for
// OpenTofu, whose default is another. Call it after Require or Connect.
func (p *Project) QualifySources() {
	p.t.Helper()
	versions := p.Read("versions.tf")
	for _, provider := range p.providers {
		address, _, err := provider.Locate()
		check(p.t, err)
		versions = strings.Replace(versions, strconv.Quote("hashicorp/"+provider.Type), strconv.Quote(address), 1)
	}
	p.Write("versions.tf", versions)
}
