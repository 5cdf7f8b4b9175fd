//go:build unix

package stack

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// AWSRegion is the one region that the tests use.
const AWSRegion = "eu-west-1"

//go:embed aws_moto.py
var motoScript string

// Moto is a server that imitates AWS. It keeps accounts apart, except that the
// names of buckets are shared, as they are in AWS.
type Moto struct {
	host      string
	transport *http.Transport
	accounts  atomic.Int64
}

// SharedMoto starts on first use and lasts as long as this process.
var SharedMoto = sync.OnceValues(startMoto)

func startMoto() (*Moto, error) {
	dir, err := TempDir()
	if err != nil {
		return nil, err
	}
	ports, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	died := make(chan string, 1)
	if err := serve(moto, filepath.Join(dir, "moto.log"), died, "-I", "-c", motoScript, ports[0]); err != nil {
		return nil, err
	}
	// Moto serves one request at a time, and more connections would overflow its backlog.
	m := &Moto{host: "127.0.0.1:" + ports[0], transport: &http.Transport{MaxConnsPerHost: 8, DisableCompression: true}}
	for deadline := time.After(startTimeout); ; {
		if _, err = m.Holdings(m.NewAccount()); err == nil {
			return m, nil
		}
		select {
		case log := <-died:
			return nil, errors.New(log)
		case <-deadline:
			return nil, fmt.Errorf("moto was not ready after %s: %w", startTimeout, err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// NewAccount returns the id of an account that nothing has used.
func (m *Moto) NewAccount() string { return fmt.Sprint(111100000000 + m.accounts.Add(1)) }

// Holdings describes all that an account holds beyond what a new one does, with
// generated ids and times blanked. Its keys are such as "ec2.vpcs".
func (m *Moto) Holdings(account string) (map[string]string, error) {
	body, err := m.Do(account, "", http.MethodGet, "/holdings/"+account, nil, "")
	if err != nil {
		return nil, err
	}
	var held map[string]string
	return held, json.Unmarshal([]byte(body), &held)
}

// Do makes one request of a service in an account, past every gateway.
func (m *Moto) Do(account, service, method, path string, header map[string]string, body string) (string, error) {
	req, err := http.NewRequest(method, "http://"+m.host+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	// Moto checks no signature, but reads the region and the service from it.
	req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=TEST/20200101/"+AWSRegion+"/"+service+"/aws4_request")
	for name, value := range header {
		req.Header.Set(name, value)
	}
	resp, reply, err := m.send(account, req)
	switch {
	case err != nil:
		return "", err
	case resp.StatusCode == http.StatusNotFound:
		return "", fmt.Errorf("%s %s: %w", method, path, ErrNotFound)
	case resp.StatusCode >= http.StatusMultipleChoices:
		return "", fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, reply)
	}
	return string(reply), nil
}

func (m *Moto) send(account string, req *http.Request) (*http.Response, []byte, error) {
	req.URL.Scheme, req.URL.Host, req.Host, req.RequestURI = "http", m.host, m.host, ""
	req.Header.Set("X-Moto-Account-Id", account)
	resp, err := m.transport.RoundTrip(req)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp, body, err
}
