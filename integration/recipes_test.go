//go:build unix

package integration

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestGitHubRecipe(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/ci.md")
	if err != nil {
		t.Fatal(err)
	}
	extract := func(text, pattern string) string {
		t.Helper()
		match := regexp.MustCompile(pattern).FindStringSubmatch(text)
		if match == nil {
			t.Fatalf("docs/ci.md has nothing like %s", pattern)
		}
		return match[1]
	}
	workflow := extract(string(page), "(?s)\n## GitHub Actions\n.*?```yaml\n(.*?)```")
	p := harness.New(t, stack.Terraform)

	lint := func(workflow string) harness.Result {
		p.Write("workflow.yml", workflow)
		// The result must not depend on which other linters the machine has.
		return p.Run(p.Command(harness.Path(t, stack.Actionlint), "-shellcheck=", "-pyflakes=", "workflow.yml"))
	}
	lint(workflow).WantCode(0)
	lint(strings.Replace(workflow, "vars.", "typo.", 1)).WantCode(1).WantOutput("typo")

	p.Run(p.Command("tar", "-czf", "release.tar.gz", "-C", filepath.Dir(harness.Tfmend(t)), "tfmend")).WantCode(0)
	p.Setenv("ARCHIVE_URL", "file://"+p.Path("release.tar.gz"))
	p.Setenv("RUNNER_TEMP", t.TempDir())
	p.Setenv("GITHUB_PATH", p.Path("path"))
	install := func(archive string) harness.Result {
		p.Setenv("ARCHIVE_SHA256", fmt.Sprintf("%x", sha256.Sum256([]byte(archive))))
		return p.Run(p.Command("bash", "-ec", extract(workflow, `run: \|\n((?: {10}.*\n)+)`)))
	}
	install("another archive").WantCode(1).WantOutput("FAILED")
	install(p.Read("release.tar.gz")).WantCode(0)

	p.Setenv("PATH", strings.TrimSpace(p.Read("path"))+":"+p.Getenv("PATH"))
	p.Write("main.tf", `resource "terraform_data" "a" {}`)
	for _, step := range regexp.MustCompile(`- run: (.*)`).FindAllStringSubmatch(workflow, -1) {
		p.Run(p.Command("bash", "-ec", step[1])).WantCode(0)
	}
	wantEqual(t, "applies through tfmend", p.Calls().Applies(), 1)
	wantEqual(t, "the state", p.State().Addresses(), []string{"terraform_data.a"})
}
