package trace

import (
	"slices"
	"testing"

	"tfmend/internal/addr"
)

func TestCheapestTarget(t *testing.T) {
	const shared = `
data "external" "token" { program = ["sign-in"] }
data "external" "other" { program = ["other"] }
provider "helm" { token = data.external.token.result.value }
resource "aws_vpc" "main" {}
locals { other = data.external.other.result }
`
	for name, c := range map[string]struct {
		root, child string
		want        []string
		used        bool
	}{
		"nothing of the provider": {},
		"the fewest dependencies": {
			root: `resource "helm_release" "a" { name = aws_vpc.main.id }` + "\n" + `resource "helm_release" "b" {}`,
			want: []string{"helm_release.b"}, used: true,
		},
		"a program behind a local":     {root: `resource "helm_release" "a" { name = local.other.name }`, used: true},
		"a program that is waited for": {root: `resource "helm_release" "a" { depends_on = [data.external.other] }`, used: true},
		"a program behind a module's count": {
			root:  "module \"child\" {\n source = \"./child\"\n count = length(local.other)\n}",
			child: `resource "helm_release" "a" {}`, used: true,
		},
		"a program behind another of the module's variables": {
			root:  "module \"child\" {\n source = \"./child\"\n unused = local.other\n}",
			child: `variable "unused" {}` + "\n" + `resource "helm_release" "a" {}`,
			want:  []string{"module.child.helm_release.a"}, used: true,
		},
	} {
		config := load(t, map[string]string{"main.tf": shared + c.root, "child/main.tf": c.child})
		if got, used := CheapestTarget(config, addr.Provider{Type: "helm"}); !slices.Equal(got, c.want) || used != c.used {
			t.Errorf("%s: got %q and %v, want %q and %v", name, got, used, c.want, c.used)
		}
	}
}
