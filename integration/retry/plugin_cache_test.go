//go:build unix

package retry

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A sharedCache is a project whose directories all take the external provider from one plugin cache.
type sharedCache struct {
	*harness.Project
	t *testing.T
	// provider is the path of the cache's copy.
	provider string
}

// newSharedCache has the mirror hold an archive, as a registry does. Of an unpacked provider, Terraform only makes a link.
func newSharedCache(t *testing.T) sharedCache {
	p := harness.New(t, stack.Terraform)
	address, dir, err := stack.External.Locate()
	fixture.WantEqual(t, "finding the provider", err, nil)
	mirror, err := stack.ProviderMirror()
	fixture.WantEqual(t, "finding the mirror", err, nil)
	binaries, _ := filepath.Glob(filepath.Join(mirror, dir, "terraform-provider-*"))

	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	header := &zip.FileHeader{Name: filepath.Base(binaries[0])}
	header.SetMode(0o755)
	entry, err := w.CreateHeader(header)
	fixture.WantEqual(t, "zipping", err, nil)
	_, _ = io.WriteString(entry, p.Read(binaries[0]))
	fixture.WantEqual(t, "zipping", w.Close(), nil)
	p.Write(fmt.Sprintf("mirror/%s/terraform-provider-external_%s_%s_%s.zip",
		address, stack.External.Version, runtime.GOOS, runtime.GOARCH), archive.String())
	p.Write(p.Getenv("TF_CLI_CONFIG_FILE"),
		fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", p.Path("mirror")))

	fixture.WantEqual(t, "making the cache", os.Mkdir(p.Path("cache"), 0o755), nil)
	p.Setenv("TF_PLUGIN_CACHE_DIR", p.Path("cache"))
	return sharedCache{p, t, p.Path(filepath.Join("cache", dir, header.Name))}
}

// module makes a directory with no lock file, so that its init unpacks the provider again. Its plan
// lasts for as long as the file "hold" exists. It returns the -chdir flag.
func (c sharedCache) module(name string) string {
	c.Write(name+"/main.tf", fmt.Sprintf(`data "external" "a" {
  program = ["sh", "-c", "while test -e %s; do sleep 0.1; done; echo {}"]
}`, c.Path("hold")))
	return "-chdir=" + name
}

// stuckInit starts an init that waits at a prompt, and so keeps its turn.
func (c sharedCache) stuckInit() *harness.Process {
	c.Write("stuck/main.tf", "terraform {\n  backend \"kubernetes\" {}\n}\n")
	stuck := c.Start(c.TfmendCommand("-chdir=stuck", "init"))
	stuck.Await("Enter a value")
	return stuck
}

func TestInitsTakeTurnsAtThePluginCache(t *testing.T) {
	t.Parallel()
	c, rounds := newSharedCache(t), 1
	if harness.Slow {
		rounds = 3
	}
	for round := range rounds {
		var inits []*harness.Process
		for i := range 20 {
			inits = append(inits, c.Start(c.TfmendCommand(c.module(fmt.Sprint(round, "-", i)), "init")))
		}
		for _, init := range inits {
			init.Wait().WantCode(0)
		}
	}
	fixture.WantEqual(t, "inits, with none repeated", c.Calls().Count("init"), 20*rounds)
	// An init that read half a provider would have locked the wrong checksum.
	for round := range rounds {
		for i := range 20 {
			fixture.WantEqual(t, "the lock file", c.Read(fmt.Sprint(round, "-", i, "/.terraform.lock.hcl")), c.Read("0-0/.terraform.lock.hcl"))
		}
	}
	c.Terraform("-chdir=0-0", "plan").WantCode(0)
}

func TestWaitForThePluginCacheEnds(t *testing.T) {
	t.Parallel()
	c := newSharedCache(t)
	// This time the cache is named in the CLI configuration.
	c.Unsetenv("TF_PLUGIN_CACHE_DIR")
	c.Setenv("PROJECT", c.Dir)
	c.Write(c.Getenv("TF_CLI_CONFIG_FILE"), "plugin_cache_dir = \"$PROJECT/cache\"\n"+c.Read(c.Getenv("TF_CLI_CONFIG_FILE")))
	stuck := c.stuckInit()
	const waiting = "waiting for another init to finish with the plugin cache"

	interrupted := c.Start(c.TfmendCommand(c.module("a"), "init"))
	interrupted.Await(waiting)
	interrupted.Signal(syscall.SIGINT)
	fixture.WantEqual(t, "inits after the interrupt", interrupted.Wait().WantCode(1).Calls.Count("init"), 0)

	for name, value := range map[string]string{"TFMEND_SKIP": "plugin-cache", "TFMEND_OBSERVE": "1"} {
		c.Setenv(name, value)
		c.Tfmend(c.module(name), "init").WantCode(0).WantSilence()
		c.Unsetenv(name)
	}
	c.Tfmend("-chdir=TFMEND_SKIP", "plan").WantCode(0).WantSilence()

	c.Setenv("TFMEND_RECORD", c.Path("record"))
	next := c.Start(c.TfmendCommand(c.module("b"), "init"))
	next.Await(waiting)
	stuck.Kill(true)
	next.Wait().WantCode(0)
	fixture.WantEqual(t, "the wait is recorded", strings.Contains(c.Read("record"), `"plugin-cache"`), true)
}

func TestInitWithoutAPluginCacheTakesNoTurn(t *testing.T) {
	t.Parallel()
	c := newSharedCache(t)
	c.Unsetenv("TF_PLUGIN_CACHE_DIR")
	c.stuckInit()
	c.Tfmend(c.module("a"), "init").WantCode(0).WantSilence()
}

// A command that starts while an init has half written the provider finds the wrong checksum.
func TestRunWaitsForTheInitThatRewritesItsProvider(t *testing.T) {
	t.Parallel()
	c := newSharedCache(t)
	c.Terraform(c.module("a"), "init").WantCode(0)
	c.Write("a/resource.tf", `resource "terraform_data" "a" {}`)
	for _, args := range [][]string{{"-chdir=a", "plan", "-out=saved"}, {"-chdir=a", "apply", "saved"}} {
		stuck, whole := c.stuckInit(), c.Path("whole")
		fixture.WantEqual(t, "moving the provider", os.Rename(c.provider, whole), nil)
		c.WriteScript(c.provider, "")
		c.Terraform(args...).WantCode(1).WantOutput("does not match any of the checksums")

		run := c.Start(c.TfmendCommand(args...))
		run.Await("waiting for an init to finish with the plugin cache")
		fixture.WantEqual(t, "finishing the provider", os.Rename(whole, c.provider), nil)
		stuck.Kill(true)
		run.Wait().WantCode(0).WantMessage("(plugin-cache); running " + args[1] + " again")
	}
	c.Terraform("-chdir=a", "state", "list").WantOutput("terraform_data.a")

	// A provider that stays wrong is still refused.
	c.WriteScript(c.provider, "")
	c.Tfmend("-chdir=a", "plan").WantCode(1).WantMessage("differs from .terraform.lock.hcl")
}
