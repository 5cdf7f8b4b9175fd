//go:build unix && faults

package stack

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"sync"
)

// SharedConsul returns the URL of a Consul server, which starts on first use and lasts as long as this process.
var SharedConsul = sync.OnceValues(startConsul)

func startConsul() (string, error) {
	dir, err := TempDir()
	if err != nil {
		return "", err
	}
	ports, err := freePorts(3)
	if err != nil {
		return "", err
	}
	settings := fmt.Sprintf(`disable_update_check = true
disable_anonymous_signature = true
connect { enabled = false }
ports { http = %s, server = %s, serf_lan = %s, serf_wan = -1, dns = -1, grpc = -1 }`, ports[0], ports[1], ports[2])
	died := make(chan string, 1)
	err = serve(Consul, filepath.Join(dir, "log"), died,
		"agent", "-dev", "-node=test", "-bind=127.0.0.1", "-client=127.0.0.1", "-log-level=warn", "-hcl="+settings)
	if err != nil {
		return "", err
	}
	url := "http://127.0.0.1:" + ports[0]
	// A session, which each lock needs, can be made only once the node has registered itself.
	return url, awaitReady(died, func() error {
		request, _ := http.NewRequest(http.MethodPut, url+"/v1/session/create", nil) // the address is valid
		resp, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if answer, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
			return fmt.Errorf("consul: %s", answer)
		}
		return nil
	})
}
