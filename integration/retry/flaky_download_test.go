//go:build unix

package retry

import (
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A badDownload is a path of the registry, and what its next requests get.
type badDownload struct {
	path   string
	faults []fault
}

// setUp makes a project that needs the path.
func (d badDownload) setUp(t *testing.T, terraform stack.Program) (*harness.Project, *registry) {
	p := harness.New(t, terraform)
	r := newRegistry(t, p)
	p.Write("main.tf", needsProvider)
	if strings.HasPrefix(d.path, "/mirror/") {
		r.asMirror(p)
	} else if strings.HasPrefix(d.path, "/modules/") || d.path == moduleArchive {
		p.Write("main.tf", needsModule+needsProvider)
	}
	r.fail(d.path, d.faults...)
	return p, r
}

func twice(f fault) []fault { return []fault{f, f} }

// wantSurvived shows plain Terraform failing on the download, and tfmend getting past it.
func (d badDownload) wantSurvived(t *testing.T, p *harness.Project, r *registry) {
	t.Helper()
	p.Terraform("init").WantCode(1)
	p.Remove(".terraform")

	r.fail(d.path, d.faults...)
	mended := p.Tfmend("init").WantCode(0).
		WantMessage("a download failed on the way (flaky-download); running init again")
	fixture.WantEqual(t, "inits", mended.Calls.Count("init"), 2)
	fixture.WantEqual(t, "the provider is locked", strings.Contains(p.Read(".terraform.lock.hcl"), "acme/widget"), true)
	p.Terraform("providers").WantCode(0) // it fails for a missing module
}

func TestInitSurvivesABrokenDownload(t *testing.T) {
	t.Parallel()
	for _, d := range []badDownload{{providerArchive, []fault{cutShort}}, {moduleArchive, []fault{withStatus(503)}}} {
		p, r := d.setUp(t, stack.Terraform)
		d.wantSurvived(t, p, r)
	}
}

func TestInitIsRetriedOnlyOnce(t *testing.T) {
	t.Parallel()
	p, r := badDownload{providerArchive, twice(cutShort)}.setUp(t, stack.Terraform)
	stopped := p.Tfmend("init").WantCode(1).WantMessage("check the network", "the retry did not succeed")
	fixture.WantEqual(t, "inits", stopped.Calls.Count("init"), 2)

	r.fail(providerArchive, cutShort)
	p.Tfmend("init", "-json").WantCode(0).WantStream().WantMessage("flaky-download")
}

func TestInitDoesNotRetryARefusal(t *testing.T) {
	t.Parallel()
	_, foreign := signed(t, "other sums")
	for cause, d := range map[string]badDownload{
		"incorrect checksum": {providerArchive, []fault{instead("tampered")}},
		"signature":          {providerSigned, []fault{instead(foreign)}},
		"404":                {moduleArchive, []fault{withStatus(404)}},
		"401 Unauthorized":   {moduleVersions, []fault{withStatus(401)}},
	} {
		p, _ := d.setUp(t, stack.Terraform)
		p.Setenv("TFMEND_REFRESH_COMMAND", "true")
		refused := p.Tfmend("init").WantCode(1).WantOutput(cause).WantSilence()
		fixture.WantEqual(t, "inits after "+cause, refused.Calls.Count("init"), 1)
	}
}

// A second init that found the pipe empty would set the backend up without its settings.
func TestRetriedInitKeepsPipedBackendSettings(t *testing.T) {
	t.Parallel()
	p, _ := badDownload{providerArchive, []fault{cutShort}}.setUp(t, stack.Terraform)
	p.Write("backend.tf", "terraform {\n  backend \"local\" {}\n}\n")
	const script = `echo 'path = "chosen.tfstate"' | "$0" init -reconfigure -backend-config=/dev/stdin`
	p.Run(p.Command("/bin/sh", "-c", script, harness.Tfmend(t))).WantCode(0).WantMessage("flaky-download")
	backend := p.Read(".terraform/terraform.tfstate")
	fixture.WantEqual(t, "the backend has its path", strings.Contains(backend, "chosen.tfstate"), true)
}
