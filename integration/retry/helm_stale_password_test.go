//go:build unix

package retry

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// chartRegistry serves the project's chart over OCI to whoever has the password in the file "password".
func chartRegistry(t *testing.T, p *harness.Project) (repository string) {
	p.Run(p.Command(harness.Path(t, stack.HelmCLI), "package", "chart")).WantCode(0)
	files := map[string]string{}
	describe := func(mediaType, content string) string {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))
		files[digest] = content
		return fmt.Sprintf(`{"mediaType": "application/vnd.%s", "digest": %q, "size": %d}`, mediaType, digest, len(content))
	}
	manifest := fmt.Sprintf(`{"schemaVersion": 2, "config": %s, "layers": [%s]}`,
		describe("cncf.helm.config.v1+json", `{"apiVersion": "v2", "name": "app", "version": "1.0.0"}`),
		describe("cncf.helm.chart.content.v1.tar+gzip", p.Read("app-1.0.0.tgz")))
	describe("oci.image.manifest.v1+json", manifest)
	files["1.0.0"], files["list"] = manifest, `{"tags": ["1.0.0"]}`

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, given := r.BasicAuth(); {
		case !given:
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
		case password != p.Read("password"):
			w.WriteHeader(http.StatusForbidden)
		default:
			content := files[path.Base(r.URL.Path)]
			w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
			w.Header().Set("Content-Length", fmt.Sprint(len(content)))
			w.Header().Set("Docker-Content-Digest", fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))))
			fmt.Fprint(w, content)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	p.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	p.Setenv("SSL_CERT_FILE", p.Path("ca.pem"))
	return "oci://" + server.Listener.Addr().String() + "/charts"
}

func TestStaleRegistryPasswordNamesTheProvidersFault(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	k := p.Cluster()
	p.Connect(k, stack.Helm3)
	p.Write("password", "first-password")
	p.Write("main.tf", strings.Replace(harness.HelmSyntax(stack.Helm3, harness.HelmRelease), `"./chart"`, fmt.Sprintf(`"app"
  version             = "1.0.0"
  repository          = %q
  repository_username = "ci"
  repository_password = file("password")`, chartRegistry(t, p)), 1))
	p.Terraform("apply", "-auto-approve").WantCode(0)

	p.Write("password", "second-password")
	p.Setenv("TFMEND_REFRESH_COMMAND", "touch refreshed")
	p.Terraform("apply", "-auto-approve", "-var=value=new").WantCode(1).WantOutput("OCI Registry Login Failed")
	p.Tfmend("apply", "-auto-approve", "-var=value=new").WantCode(1).WantApplies(1).
		WantMessage("helm_release.app", "upgrade the provider to 3.1.2", "(helm-stale-password)").
		WantHidden("first-password", "second-password")
	fixture.WantEqual(t, "the refresh command ran", p.Exists("refreshed"), false)
	fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "old")
}
