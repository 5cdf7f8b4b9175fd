package relay

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/trace"
)

// connection is how a provider block reaches its cluster.
type connection struct {
	source, host, token               string
	ca, serverName, cert, key, viaURL string
}

func typeOf(source string) string { return path.Base(source) }

// outranking are the variables that some part of a provider prefers to the block, or that it mixes with it.
var outranking = []string{
	"KUBE_CONFIG_PATH", "KUBE_CONFIG_PATHS", "KUBE_PROXY_URL", "KUBE_CLUSTER_CA_CERT_DATA",
	"KUBE_CLIENT_CERT_DATA", "KUBE_CLIENT_KEY_DATA", "KUBE_TLS_SERVER_NAME",
}

// readConnection fails for a block that the relay could not stand in for exactly. argument
// gives a value as text, and "" for null. A [trace.NotConstant] is given the benefit of the doubt.
func readConnection(source string, argument func(name string) string, env config.Env) (connection, error) {
	c := connection{
		source: source, host: argument("host"), token: cmp.Or(argument("token"), env.Get("KUBE_TOKEN")),
		ca: argument("cluster_ca_certificate"), serverName: argument("tls_server_name"),
		cert: argument("client_certificate"), key: argument("client_key"), viaURL: argument("proxy_url"),
	}
	isSet := func(value string) bool { return value != "" && value != "false" && value != trace.NotConstant }
	host, err := url.Parse(c.host)
	switch {
	case c.host == "" || c.token == "":
		return c, errors.New("its block does not give a host and a token")
	case c.host != trace.NotConstant && (err != nil || host.Scheme != "https" || host.Host == "" || host.User != nil):
		return c, errors.New("its host does not start with https://")
	case isSet(argument("config_path")) || isSet(argument("config_paths")):
		return c, errors.New("it loads a kubeconfig")
	case typeOf(source) == "kubectl" &&
		isSet(cmp.Or(argument("load_config_file"), env.Get("KUBE_LOAD_CONFIG_FILE"), "true")):
		return c, errors.New("it loads a kubeconfig, unless load_config_file is false")
	case isSet(argument("insecure")) || isSet(env.Get("KUBE_INSECURE")):
		return c, errors.New("insecure is set")
	case c.host != trace.NotConstant && cmp.Or(env.Get("KUBE_HOST"), c.host) != c.host:
		return c, errors.New("KUBE_HOST names another host")
	}
	for _, name := range outranking {
		if env.Get(name) != "" {
			return c, fmt.Errorf("%s is set", name)
		}
	}
	return c, nil
}

// url returns the address of a path on the API server, which may itself be under a path.
func (c connection) url(path string) *url.URL {
	u, _ := url.Parse(strings.TrimSuffix(c.host, "/") + path) // readConnection has parsed it
	return u
}

// address is the host and port.
func (c connection) address() string {
	u := c.url("")
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443"))
}

// transport connects as the provider would have, with client-go's time limits. It speaks HTTP/1.1,
// because after a 401 an API server closes an HTTP/2 connection under the other requests on it.
func (c connection) transport() (*http.Transport, error) {
	t := &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		DialContext:     (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext,
		TLSClientConfig: &tls.Config{ServerName: c.serverName}, TLSHandshakeTimeout: 10 * time.Second,
		// An idle connection is given up before a load balancer would drop it.
		MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second, DisableCompression: true,
	}
	if c.ca != "" {
		if t.TLSClientConfig.RootCAs = x509.NewCertPool(); !t.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(c.ca)) {
			return nil, errors.New("its cluster_ca_certificate is not PEM")
		}
	}
	if c.cert+c.key != "" {
		pair, err := tls.X509KeyPair([]byte(c.cert), []byte(c.key))
		if err != nil {
			return nil, errors.New("its client certificate and key are not a pair")
		}
		t.TLSClientConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &pair, nil
		}
	}
	if c.viaURL != "" {
		via, err := url.Parse(c.viaURL)
		if err != nil || via.Scheme != "http" && via.Scheme != "https" && via.Scheme != "socks5" {
			return nil, errors.New("its proxy_url is not a proxy's URL")
		}
		t.Proxy = http.ProxyURL(via)
	}
	return t, nil
}
