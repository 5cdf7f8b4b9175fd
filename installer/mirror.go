package installer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/bgentry/go-netrc/netrc"
	"github.com/hashicorp/go-version"
)

const (
	officialSite = "https://releases.hashicorp.com"

	maxAttempts = 3
	retryPause  = 200 * time.Millisecond
)

// A mirror is a release site. Its files are asked for by the names that HashiCorp gives them. The
// types that they are served as, and where a redirect leads, are up to whoever stored them.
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

// versions lists the mirror's releases.
func (m mirror) versions(ctx context.Context) ([]*version.Version, error) {
	names, err := m.namesInIndex(ctx)
	if isMissing(err) {
		names, err = m.namesOnPage(ctx)
	}
	var all []*version.Version
	for _, name := range names {
		// A name with metadata, such as 1.13.5+ent, is another edition.
		if v := parseVersion(name); v != nil && v.Metadata() == "" {
			all = append(all, v)
		}
	}
	return all, err
}

func (m mirror) namesInIndex(ctx context.Context) ([]string, error) {
	data, err := m.get(ctx, "index.json", nil)
	if err != nil {
		return nil, err
	}
	var index struct{ Versions map[string]struct{} }
	if err := json.Unmarshal(data, &index); err != nil {
		return nil, unlessPage(data, fmt.Errorf("the mirror's index.json is not valid: %w", err))
	}
	return slices.Collect(maps.Keys(index.Versions)), nil
}

// namesOnPage reads the links in the directory's listing, which is all that a mirror made for tfenv has.
func (m mirror) namesOnPage(ctx context.Context) ([]string, error) {
	page, err := m.get(ctx, "", nil)
	link := regexp.MustCompile(`(?i)href=["']?(?:[^"'\s>]*/)?(\d+\.\d+\.\d+(?:-[a-z0-9-]+)?)/?["'\s>]`)
	var names []string
	for _, match := range link.FindAllSubmatch(page, -1) {
		names = append(names, string(match[1]))
	}
	return names, err
}

// archive downloads the archive of v, and returns it only if it has the signed checksum.
// progress may be nil.
func (m mirror) archive(ctx context.Context, v *version.Version, progress io.Writer) ([]byte, error) {
	sums, err := m.checksums(ctx, v)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("terraform_%s_%s_%s.zip", v, runtime.GOOS, cmp.Or(os.Getenv("TFENV_ARCH"), runtime.GOARCH))
	// The checksums and the names alternate.
	fields := strings.Fields(sums)
	i := slices.Index(fields, name)
	if i < 1 {
		return nil, fmt.Errorf("the release has no ZIP archive named %s", name)
	}
	archive, err := m.get(ctx, v.String()+"/"+name, progress)
	if err != nil {
		return nil, err
	}
	if got, want := fmt.Sprintf("%x", sha256.Sum256(archive)), fields[i-1]; !strings.EqualFold(got, want) {
		return nil, fmt.Errorf("the archive's checksum does not match: it is %s, and %s was signed", got, want)
	}
	return archive, nil
}

// checksums returns the SHA256SUMS file of v, if a trusted key has signed it.
func (m mirror) checksums(ctx context.Context, v *version.Version) (string, error) {
	keys, err := trustedKeys(m.keyFile)
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("%s/terraform_%[1]s_SHA256SUMS", v)
	sums, err := m.get(ctx, name, nil)
	if isMissing(err) {
		return "", fmt.Errorf("there is no such version: %w", err)
	}
	if err != nil {
		return "", err
	}
	// The signature's second name has the id of HashiCorp's key in it. A mirror made for tfenv may
	// have no other, and for an old release the first may be by an earlier key.
	failure := fmt.Errorf("%s has no signature at %s", name, m.url)
	for _, suffix := range [...]string{".sig", ".72D7468F.sig"} {
		signature, err := m.get(ctx, name+suffix, nil)
		if isMissing(err) {
			continue
		}
		if err != nil {
			return "", err
		}
		_, err = openpgp.CheckDetachedSignature(keys, bytes.NewReader(sums), bytes.NewReader(signature), nil)
		if err == nil {
			return string(sums), nil
		}
		failure = fmt.Errorf("unable to verify checksums signature: %w; "+
			"if the mirror signs with its own key, name that key's file in TFMEND_MIRROR_KEY", err)
	}
	return "", unlessPage(sums, failure)
}

// unlessPage returns err, or the likelier cause if the file that led to it is a web page.
func unlessPage(file []byte, err error) error {
	if strings.HasPrefix(http.DetectContentType(file), "text/html") {
		return errors.New("the mirror answered with a web page, which may be asking for a login")
	}
	return err
}

// get returns a file from the mirror's terraform directory, and retries briefly.
func (m mirror) get(ctx context.Context, name string, progress io.Writer) ([]byte, error) {
	if m.unusable != nil {
		return nil, m.unusable
	}
	for attempt := 1; ; attempt++ {
		data, err := download(ctx, m, m.url+"/terraform/"+name, progress)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, status(http.StatusUnauthorized)):
			return nil, fmt.Errorf("%w; check the credentials in %s", err, m.variable)
		case err == nil, attempt == maxAttempts, !mayPass(err):
			return data, err
		}
		time.Sleep(retryPause)
	}
}

// RoundTrip adds the credentials to each request for the mirror's own server. As a header of
// the first request, they would follow a redirect to another port or to a subdomain.
func (m mirror) RoundTrip(req *http.Request) (*http.Response, error) {
	if m.user != nil && req.URL.Scheme+"://"+req.URL.Host == m.host {
		req = req.Clone(req.Context())
		password, _ := m.user.Password()
		req.SetBasicAuth(m.user.Username(), password)
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: dial, DisableKeepAlives: true}
	return transport.RoundTrip(req)
}
