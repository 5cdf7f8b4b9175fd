//go:build unix

package main

import (
	"fmt"
	"os"
	"strings"

	"tfmend/integration/internal/harness"
)

const (
	ballastSettings = 100 // in each resource, which makes it about 14 kB of state
	ballastSetting  = "a value of an ordinary length"
)

const ballastConfig = `
resource "terraform_data" "n%d" {
  input = tomap({ for i in range(%d) : format("setting_%%03d", i) => local.setting })
}
`

const ballastResource = `%s
    {
      "mode": "managed",
      "type": "terraform_data",
      "name": "n%d",
      "provider": "provider[\"terraform.io/builtin/terraform\"]",
      "instances": [
        {
          "schema_version": 0,
          "attributes": {
            "id": "0b0e7e0c-3a57-4a4e-9c0e-%012[2]d",
            "input": %[3]s,
            "output": %[3]s,
            "triggers_replace": null
          },
          "sensitive_attributes": []
        }
      ]
    }`

// writeBallast writes a local state of about that size, and a configuration
// that plans no change to it. Terraform would take far longer to create the
// resources, because it writes the whole state after each. Every setting has
// the given value, so a longer one means fewer resources.
func writeBallast(p *harness.Project, size int, setting string) {
	settings := make([]string, ballastSettings)
	for i := range settings {
		settings[i] = fmt.Sprintf(`                "setting_%03d": %q`, i, setting)
	}
	value := `{"type": ["map", "string"], "value": {` + "\n" + strings.Join(settings, ",\n") + "}}"

	var config strings.Builder
	fmt.Fprintf(&config, "locals { setting = %q }\n", setting)
	fill(p.Path("terraform.tfstate"), size, stateHead, func(i int) string {
		fmt.Fprintf(&config, ballastConfig, i, ballastSettings)
		return fmt.Sprintf(ballastResource, ","[:min(i, 1)], i, value)
	}, stateTail)
	p.Write("ballast.tf", config.String())
}

func stateMegabytes(p *harness.Project) float64 {
	return float64(must(os.Stat(p.Path("terraform.tfstate"))).Size()) / 1e6
}
