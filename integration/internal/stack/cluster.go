//go:build unix

package stack

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// A Cluster is a kube-apiserver and its etcd. It has no kubelet and no
// controllers: pods never become ready and namespaces never finish deleting.
type Cluster struct {
	url        *url.URL
	adminToken string
	transport  *http.Transport
}

// Each cluster starts on first use and lasts as long as this process.
var (
	FirstCluster  = sync.OnceValues(startCluster)
	SecondCluster = sync.OnceValues(startCluster)
)

// startTimeout is many times the usual five seconds, for busy machines.
const startTimeout = 3 * time.Minute

func startCluster() (*Cluster, error) {
	dir, err := TempDir()
	if err != nil {
		return nil, err
	}
	ports, err := freePorts(3)
	if err != nil {
		return nil, err
	}
	etcdURL, peerURL, apiPort := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1], ports[2]
	c := &Cluster{url: &url.URL{Scheme: "https", Host: "127.0.0.1:" + apiPort}, adminToken: rand.Text()}

	tokens, key := filepath.Join(dir, "tokens.csv"), filepath.Join(dir, "accounts.key")
	if err := os.WriteFile(tokens, []byte(c.adminToken+",admin,admin,system:masters\n"), 0o600); err != nil {
		return nil, err
	}
	if err := writeSigningKey(key); err != nil {
		return nil, err
	}

	died := make(chan string, 2)
	err = serve(etcd, filepath.Join(dir, "etcd.log"), died,
		"--data-dir="+filepath.Join(dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL)
	if err != nil {
		return nil, err
	}
	err = serve(apiServer, filepath.Join(dir, "apiserver.log"), died,
		"--etcd-servers="+etcdURL,
		"--bind-address=127.0.0.1", "--secure-port="+apiPort, "--cert-dir="+dir,
		// The reconciler rejects a loopback address.
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--token-auth-file="+tokens, "--authorization-mode=RBAC",
		"--service-account-issuer="+c.url.String(),
		"--service-account-key-file="+key, "--service-account-signing-key-file="+key,
		"--service-cluster-ip-range=10.0.0.0/24",
		// No controller creates the account that this plugin would demand of pods.
		"--disable-admission-plugins=ServiceAccount")
	if err != nil {
		return nil, err
	}
	return c, c.awaitReady(filepath.Join(dir, "apiserver.crt"), died)
}

func (c *Cluster) awaitReady(certPath string, died <-chan string) error {
	deadline := time.After(startTimeout)
	for {
		// The server writes its certificate some time after it starts.
		cert, err := os.ReadFile(certPath)
		if err == nil {
			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(cert)
			// HTTP/1.1: after a 401 the server closes an HTTP/2 connection, which
			// would fail the other requests on it.
			c.transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 32}
			if err = c.Do(http.MethodGet, "/readyz", nil, nil); err == nil {
				return nil
			}
			c.transport.CloseIdleConnections()
		}
		select {
		case log := <-died:
			return errors.New(log)
		case <-deadline:
			return fmt.Errorf("the API server was not ready after %s: %w", startTimeout, err)
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func freePorts(n int) ([]string, error) {
	var ports []string
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // held until all are chosen, so that they differ
		ports = append(ports, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}

func writeSigningKey(path string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return err
	}
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), 0o600)
}
