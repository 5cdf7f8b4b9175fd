//go:build unix

package install

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestReleaseArchiveMendsNullIdentity(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	platform := runtime.GOOS + "_" + runtime.GOARCH
	archive := "tfmend_1.2.3_" + platform + ".tar.gz"
	// The script gets the developer's environment, for Go's caches.
	release := exec.Command("../../scripts/release", "-v", "v1.2.3", "-o", p.Home, runtime.GOOS+"/"+runtime.GOARCH)
	if out, err := release.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	fixture.WantEqual(t, "the checksums", p.Read(filepath.Join(p.Home, "tfmend_1.2.3_SHA256SUMS")),
		fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(p.Read(filepath.Join(p.Home, archive)))), archive))

	p.Run(p.Command("tar", "-xzf", filepath.Join(p.Home, archive), "-C", p.Home)).WantCode(0)
	tfmend := filepath.Join(p.Home, "tfmend")
	build, err := buildinfo.ReadFile(tfmend)
	if err != nil {
		t.Fatal(err)
	}
	settings := map[string]string{}
	for _, s := range build.Settings {
		settings[s.Key] = s.Value
	}
	fixture.WantEqual(t, "CGO_ENABLED", settings["CGO_ENABLED"], "0")
	fixture.WantEqual(t, "-trimpath", settings["-trimpath"], "true")
	fixture.WantEqual(t, "the version", p.Run(p.Command(tfmend, "mend", "version")).WantCode(0).Stdout, "tfmend 1.2.3 on "+platform+"\n")

	p.Connect(p.Cluster(), stack.Kubernetes)
	p.Write("main.tf", harness.StuckPod)
	p.Terraform("apply", "-auto-approve").WantCode(1)
	p.Terraform("plan").WantCode(1).WantOutput(fixture.IdentityError)
	script := `eval "$("$0" mend link "$HOME/bin")" && terraform destroy -auto-approve`
	p.Run(p.Command("/bin/sh", "-c", script, tfmend)).WantCode(0).WantMessage("kubernetes_pod.stuck", "null-identity")
	fixture.WantEqual(t, "the state", p.State().Addresses(), nil)
}

func TestReleaseRefusesBadArguments(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	script, err := filepath.Abs("../../scripts/release")
	if err != nil {
		t.Fatal(err)
	}
	p.Run(p.Command(script, "-o", "out", "plan9/386")).WantCode(1).WantOutput("unknown platform", "linux/amd64")
	p.Run(p.Command(script, "-o", "out", "-v", "1 -X main.x=y", "linux/amd64")).WantCode(1).WantOutput("is not a version")
	fixture.WantEqual(t, "something was written", p.Exists("out"), false)
}
