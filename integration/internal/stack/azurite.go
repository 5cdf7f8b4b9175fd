//go:build unix && faults

package stack

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const azurite Program = "azurite-3.35.0/azurite-blob"

// AzureAccount is the one storage account that Azurite has.
const AzureAccount = "states"

const azureKey = "a key for tests alone"

// Azurite is Microsoft's emulator of Azure's blob storage. A path begins with the account's name.
type Azurite struct{ Host string }

// SharedAzurite starts on first use and lasts as long as this process.
var SharedAzurite = sync.OnceValues(startAzurite)

func startAzurite() (*Azurite, error) {
	path, err := azurite.Path()
	if err != nil {
		return nil, err
	}
	dir, err := TempDir()
	if err != nil {
		return nil, err
	}
	ports, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	died := make(chan string, 1)
	err = serveCommand(azurite.Name(), filepath.Join(dir, "log"), died, []string{
		"env", "AZURITE_ACCOUNTS=" + AzureAccount + ":" + base64.StdEncoding.EncodeToString([]byte(azureKey)),
		path, "--blobHost", "127.0.0.1", "--blobPort", ports[0], "--location", dir,
		"--disableTelemetry", "--skipApiVersionCheck", "--silent",
	})
	if err != nil {
		return nil, err
	}
	a := &Azurite{"127.0.0.1:" + ports[0]}
	return a, awaitReady(died, func() error { return a.CreateContainer("ready") })
}

// CreateContainer makes a container in the account.
func (a *Azurite) CreateContainer(name string) error {
	address := fmt.Sprintf("http://%s/%s/%s?restype=container&%s", a.Host, AzureAccount, name,
		a.SAS(time.Now().Add(time.Hour)).Encode())
	req, err := http.NewRequest(http.MethodPut, address, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusCreated {
		return fmt.Errorf("creating container %s: %s", name, resp.Status)
	}
	return nil
}

// SAS returns a shared access signature for all of the account's blobs.
func (a *Azurite) SAS(expiry time.Time) url.Values {
	const permissions, services, types, version = "rwdlac", "b", "sco", "2019-12-12"
	end := expiry.UTC().Format(time.RFC3339)
	signature := hmac.New(sha256.New, []byte(azureKey))
	// The empty fields are the start, the addresses and the protocol.
	fmt.Fprintln(signature, strings.Join([]string{AzureAccount, permissions, services, types, "", end, "", "",
		version}, "\n"))
	return url.Values{
		"sv": {version}, "ss": {services}, "srt": {types}, "sp": {permissions}, "se": {end},
		"sig": {base64.StdEncoding.EncodeToString(signature.Sum(nil))},
	}
}
