package installer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"runtime"
	"strings"
	"time"
)

// maxListingSize is a hundred times the release site's own list of versions as a page.
const maxListingSize = 4 << 20

// keyedSignature ends the signature's second name, which has the id of HashiCorp's
// key in it. tfenv asks for that name, so a mirror made for tfenv may have no other.
const keyedSignature = ".72D7468F.sig"

// An adapter makes a mirror look like HashiCorp's release site, the only kind
// that hc-install accepts. It changes no checksum, signature or archive, and
// hc-install checks those as ever.
type adapter struct {
	mirror   string            // its URL
	arch     string            // TFENV_ARCH: the processor to install for, or "" for this machine's
	next     http.RoundTripper // follows redirects
	progress io.Writer         // may be nil
}

// RoundTrip goes by the name that was asked for. The type that a file is served
// as, and the name that a redirect leads to, are up to whoever stored it.
func (a *adapter) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := a.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	dir, name := path.Split(req.URL.Path)
	switch parent := path.Base(dir); {
	case path.Ext(name) == ".zip":
		return a.archive(req, resp, a.mirror+"/terraform/"+parent+"/"+name)
	case strings.HasSuffix(name, "SUMS.sig") && isMissing(resp):
		return a.instead(req, resp, strings.TrimSuffix(req.URL.String(), ".sig")+keyedSignature)
	case name != "index.json":
		return resp, nil
	case parent == "terraform" && isMissing(resp):
		if resp, err = a.listFromPage(req, resp); err != nil {
			return nil, err
		}
	case parent != "terraform" && (isMissing(resp) || a.arch != "" && resp.StatusCode == http.StatusOK):
		setJSON(resp, a.usualIndex(parent))
	}
	resp.Header.Set("Content-Type", "application/json")
	return resp, nil
}

// isMissing includes 403, which is S3's answer to a reader who may not list the bucket.
func isMissing(resp *http.Response) bool {
	return resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusForbidden
}

// archive falls back on the usual URL. hc-install appends the path in the index
// to the mirror's URL, which is wrong where the index has the mirror's own URLs.
func (a *adapter) archive(req *http.Request, resp *http.Response, usual string) (*http.Response, error) {
	if isMissing(resp) && req.URL.String() != usual {
		var err error
		if resp, err = a.instead(req, resp, usual); err != nil {
			return nil, err
		}
	}
	resp.Header.Set("Content-Type", "application/zip")
	// hc-install takes an unknown length for a wrong one, but accepts zero.
	resp.ContentLength = max(resp.ContentLength, 0)
	if resp.StatusCode == http.StatusOK && a.progress != nil {
		resp.Body = &meter{ReadCloser: resp.Body, out: a.progress, total: resp.ContentLength}
	}
	return resp, nil
}

// instead drops a response, and asks for another URL.
func (a *adapter) instead(req *http.Request, dropped *http.Response, url string) (*http.Response, error) {
	_ = dropped.Body.Close()
	req, err := http.NewRequestWithContext(req.Context(), http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return a.next.RoundTrip(req)
}

// An index is an index.json: the product's lists versions, and a version's its files.
type index struct {
	Versions  map[string]index `json:"versions,omitempty"`
	Name      string           `json:"name"`
	Version   string           `json:"version,omitempty"`
	Sums      string           `json:"shasums,omitempty"`
	Signature string           `json:"shasums_signature,omitempty"`
	Builds    []indexedBuild   `json:"builds,omitempty"`
}

type indexedBuild struct {
	OS       string `json:"os"`
	Arch     string `json:"arch"`
	Filename string `json:"filename"`
	URL      string `json:"url"`
}

// usualIndex names a version's files as the release site does. A mirror that was
// made for tfenv has those files, and need not have an index. hc-install takes only the
// build that is listed for this machine, so the archive for TFENV_ARCH is listed as that.
func (a *adapter) usualIndex(version string) index {
	sums := "terraform_" + version + "_SHA256SUMS"
	archive := fmt.Sprintf("terraform_%s_%s_%s.zip", version, runtime.GOOS, cmp.Or(a.arch, runtime.GOARCH))
	return index{Name: "terraform", Version: version, Sums: sums, Signature: sums + ".sig",
		Builds: []indexedBuild{{runtime.GOOS, runtime.GOARCH, archive, "/terraform/" + version + "/" + archive}}}
}

// listFromPage takes the versions from the links in the directory's listing.
func (a *adapter) listFromPage(req *http.Request, missing *http.Response) (*http.Response, error) {
	resp, err := a.instead(req, missing, a.mirror+"/terraform/")
	if err != nil || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	page, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxListingSize))
	if err != nil {
		_ = resp.Body.Close()
		return nil, fmt.Errorf("reading the list of versions, which may be %d bytes: %w", maxListingSize, err)
	}
	list := index{Name: "terraform", Versions: map[string]index{}}
	link := regexp.MustCompile(`(?i)href=["']?(?:[^"'\s>]*/)?(\d+\.\d+\.\d+(?:-[a-z0-9-]+)?)/?["'\s>]`)
	for _, match := range link.FindAllSubmatch(page, -1) {
		list.Versions[string(match[1])] = a.usualIndex(string(match[1]))
	}
	setJSON(resp, list)
	return resp, nil
}

// setJSON turns resp into a successful answer that holds content.
func setJSON(resp *http.Response, content index) {
	data, _ := json.Marshal(content) // it holds only strings
	_ = resp.Body.Close()
	resp.StatusCode, resp.Status = http.StatusOK, "200 OK"
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
}

// A meter draws on one terminal line how much of a download has been read, and
// wipes the line when it is closed.
type meter struct {
	io.ReadCloser
	out   io.Writer
	total int64 // zero if unknown

	done    int64
	drawnAt time.Time
	width   int
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	m.done += int64(n)
	if err != nil || time.Since(m.drawnAt) >= 100*time.Millisecond {
		const megabyte = 1e6
		line := fmt.Sprintf("tfmend: downloaded %.1f MB", float64(m.done)/megabyte)
		if m.total > 0 {
			line += fmt.Sprintf(" of %.1f (%d%%)", float64(m.total)/megabyte, 100*m.done/m.total)
		}
		// A terminal that has gone away must not fail the download.
		_, _ = io.WriteString(m.out, "\r"+line)
		m.drawnAt, m.width = time.Now(), len(line)
	}
	return n, err
}

func (m *meter) Close() error {
	// Spaces work on consoles that know no escape sequences.
	_, _ = io.WriteString(m.out, "\r"+strings.Repeat(" ", m.width)+"\r")
	return m.ReadCloser.Close()
}
