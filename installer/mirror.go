package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/bgentry/go-netrc/netrc"
	"github.com/hashicorp/go-retryablehttp"
)

const (
	officialSite = "https://releases.hashicorp.com"

	connectTimeout = 10 * time.Second
	// stallTimeout limits silence and not the whole transfer, so a slow link
	// finishes and a dead one does not hang.
	stallTimeout = 30 * time.Second
	// noTimeout stands in for "none", which hc-install has no way to say.
	noTimeout = 365 * 24 * time.Hour
)

// A mirror is a release site.
type mirror struct {
	// url has no credentials, so neither tfmend nor a library can print them.
	url     string
	host    string // scheme and host: where the credentials may be sent
	user    *url.Userinfo
	keyFile string // empty for HashiCorp's key

	variable string // that named it, for messages
	unusable error  // why that variable's value is no mirror, or nil
}

// chooseMirror takes the value of TFMEND_MIRROR. Without one, it takes the
// mirror that tfenv and tenv are set to use.
func chooseMirror(own string) (mirror, error) {
	remote := os.Getenv("TFENV_REMOTE")
	if own != "" || remote == "" {
		return parseMirror(cmp.Or(own, officialSite), "TFMEND_MIRROR")
	}
	m, err := parseMirror(remote, "TFENV_REMOTE")
	if user := os.Getenv("TFENV_REMOTE_USER"); user != "" && m.user == nil {
		m.user = url.UserPassword(user, os.Getenv("TFENV_REMOTE_PASSWORD"))
	}
	if path := os.Getenv("TFENV_NETRC_PATH"); path != "" && m.user == nil && err == nil {
		m.user, err = netrcUser(path, remote)
	}
	// Another tool's setting must not stop a command that downloads nothing.
	m.unusable = err
	return m, nil
}

// netrcUser returns the login that a .netrc file has for a mirror's host, or nil.
func netrcUser(path, mirrorURL string) (*url.Userinfo, error) {
	text, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("TFENV_NETRC_PATH: %w", err)
	}
	logins, err := netrc.Parse(strings.NewReader(text))
	if err != nil {
		// The error quotes the word that was not understood, which may be part of a password.
		return nil, fmt.Errorf("TFENV_NETRC_PATH: %q is not a .netrc file of machine, login and password entries", path)
	}
	u, _ := url.Parse(mirrorURL) // parseMirror has accepted it
	if entry := logins.FindMachine(u.Hostname()); entry != nil {
		return url.UserPassword(entry.Login, entry.Password), nil
	}
	return nil, nil
}

func parseMirror(raw, variable string) (mirror, error) {
	u, err := url.Parse(raw)
	// An "@" in the path is the rest of a password with a "/" in it.
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" ||
		strings.ContainsAny(raw, "?#") || strings.Contains(u.Path, "@") {
		// The value is not quoted, because any part of it may be a secret.
		return mirror{}, fmt.Errorf(
			"%s must be an http or https URL with no query, and with any credentials percent-encoded", variable)
	}
	m := mirror{variable: variable, host: u.Scheme + "://" + u.Host, user: u.User}
	u.User = nil
	m.url = strings.TrimRight(u.String(), "/")
	return m, nil
}

// A transport carries hc-install's requests to a mirror.
type transport struct {
	mirror   mirror
	progress io.Writer // may be nil
	next     http.RoundTripper

	// These describe the latest response.
	lastStatus int
	lastIsPage bool
}

func newTransport(m mirror, progress io.Writer) *transport {
	return &transport{mirror: m, progress: progress, next: &http.Transport{
		Proxy:             http.ProxyFromEnvironment,
		DialContext:       dial,
		DisableKeepAlives: true,
	}}
}

// client retries briefly. hc-install's own takes 15 s to report a refused
// connection, and then hides the status of a failing server.
func (t *transport) client() *http.Client {
	retrying := (&retryablehttp.Client{
		HTTPClient:   &http.Client{Transport: t},
		RetryMax:     2,
		RetryWaitMin: 100 * time.Millisecond,
		RetryWaitMax: 300 * time.Millisecond,
		Backoff:      retryablehttp.LinearJitterBackoff,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
		CheckRetry: func(ctx context.Context, resp *http.Response, err error) (bool, error) {
			if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
				return false, nil // the user has waited long enough
			}
			return retryablehttp.DefaultRetryPolicy(ctx, resp, err)
		},
	}).StandardClient()
	return &http.Client{Transport: &adapter{t.mirror.url, os.Getenv("TFENV_ARCH"), retrying.Transport, t.progress}}
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if user := t.mirror.user; user != nil && req.URL.Scheme+"://"+req.URL.Host == t.mirror.host {
		req = req.Clone(req.Context())
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	t.lastStatus = resp.StatusCode
	t.lastIsPage = strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html")
	return resp, nil
}

// explain puts an error from hc-install in the user's terms.
func (t *transport) explain(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach %s: %w", t.mirror.url, urlErr.Err)
	}
	// The text is shortened, because hc-install quotes the whole body of an index that does not parse.
	text := shorten(strings.TrimSpace(err.Error()), 300)
	if t.lastStatus == http.StatusUnauthorized {
		text += "; check the credentials in " + t.mirror.variable
	}
	if t.lastStatus == http.StatusOK && t.lastIsPage {
		text += "; the mirror answered with a web page, which may be asking for a login"
	}
	return errors.New(text)
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return watchedConn{conn}, nil
}

// A watchedConn fails a read that gets nothing for stallTimeout.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
