//go:build unix && faults

package retry

import (
	"net"
	"net/http"
	"testing"
	"time"

	"tfmend/integration/internal/stack"
)

// resetConnection closes the connection with a TCP reset.
func resetConnection(w http.ResponseWriter, _ string) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(err)
	}
	tcp := conn.(interface{ NetConn() net.Conn }).NetConn().(*net.TCPConn)
	_ = tcp.SetLinger(0) // without it the connection only closes, which is a fault too
	tcp.Close()
}

func stall(http.ResponseWriter, string) { time.Sleep(5 * time.Second) }

func TestInitSurvivesEachFaultAtEachRequest(t *testing.T) {
	t.Parallel()
	for _, path := range []string{
		providerVersions, providerDetails, providerSums, providerSigned, providerArchive,
		mirrorIndex, mirrorVersion, moduleVersions, moduleLocation, moduleArchive,
	} {
		faults := map[string]fault{
			"cut": cutShort, "reset": resetConnection, "429": withStatus(429), "503": withStatus(503),
		}
		isArchive := path == providerArchive || path == moduleArchive
		if path == providerVersions || path == moduleVersions {
			faults["timeout"] = stall
		}
		for name, f := range faults {
			t.Run(name+" "+path, func(t *testing.T) {
				t.Parallel()
				// Terraform itself repeats a look-up once, unless its answer had begun.
				d := badDownload{path, twice(f)}
				if isArchive || name == "cut" {
					d.faults = d.faults[:1]
				}
				p, r := d.setUp(t, stack.Terraform)
				p.Setenv("TF_REGISTRY_CLIENT_TIMEOUT", "4")
				d.wantSurvived(t, p, r)
			})
		}
	}
}

func TestInitSurvivesOnOtherVersions(t *testing.T) {
	t.Parallel()
	for _, terraform := range []stack.Program{stack.OldestTerraform, stack.NewestTerraform, stack.OpenTofu} {
		for _, path := range []string{providerVersions, providerArchive, moduleArchive} {
			t.Run(terraform.Name()+" "+path, func(t *testing.T) {
				t.Parallel()
				d := badDownload{path, []fault{cutShort}}
				p, r := d.setUp(t, terraform)
				d.wantSurvived(t, p, r)
			})
		}
	}
}
