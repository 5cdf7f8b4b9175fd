package installer

import (
	"bytes"
	"fmt"
	"path/filepath"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
)

const terragruntConstraint = "terraform_version_constraint"

// terragruntPin returns the nearest terraform_version_constraint, which tenv and
// tfswitch both follow, or nil. As with required_version, one that is not a
// plain constraint is left for its own tool to judge.
func terragruntPin(dir string) *pin {
	for dir := range upFrom(dir) {
		for _, name := range [...]string{"terragrunt.hcl", "terragrunt.hcl.json", "root.hcl", "root.hcl.json"} {
			if path := filepath.Join(dir, name); exists(path) {
				if p := readTerragrunt(path); p != nil {
					return p
				}
			}
		}
	}
	return nil
}

func readTerragrunt(path string) *pin {
	content := readConfig(nil, path)
	if !bytes.Contains(content, []byte(terragruntConstraint)) {
		return nil
	}
	var parsed *hcl.File
	if filepath.Ext(path) == ".json" {
		parsed, _ = hcljson.Parse(content, path)
	} else {
		parsed, _ = hclsyntax.ParseConfig(content, path, hcl.InitialPos)
	}
	constraints := constraintsOf(parsed.Body, terragruntConstraint)
	if constraints == nil {
		return nil
	}
	p := &pin{fromModule: true, origin: fmt.Sprintf("%s in %s asks for %q",
		terragruntConstraint, path, shorten(constraints.String(), maxPinLength))}
	p.constrain(constraints)
	return p
}
