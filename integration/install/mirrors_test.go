//go:build unix

package install

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/internal/mirrortest"
)

// A front answers a request for a mirror's file. The request's path is the one
// that the release site uses, and site has the files.
type front func(w http.ResponseWriter, r *http.Request, site http.Handler)

// restyled serves each of the site's files as change leaves it.
func restyled(change func(header http.Header, r *http.Request, body []byte) []byte) front {
	return func(w http.ResponseWriter, r *http.Request, site http.Handler) {
		file := httptest.NewRecorder()
		site.ServeHTTP(file, r)
		body := change(w.Header(), r, file.Body.Bytes())
		w.WriteHeader(file.Code)
		_, _ = w.Write(body)
		_ = http.NewResponseController(w).Flush() // so that no Content-Length is added
	}
}

func servedAs(index, others string) front {
	return restyled(func(header http.Header, r *http.Request, body []byte) []byte {
		header.Set("Content-Length", fmt.Sprint(len(body)))
		header.Set("Content-Type", others)
		if path.Ext(r.URL.Path) == ".json" {
			header.Set("Content-Type", index)
		}
		return body
	})
}

// madeForTfenv has a page of links in place of indexes, and only the signature
// that tfenv asks for. It answers with missing for everything else.
func madeForTfenv(missing int) front {
	return func(w http.ResponseWriter, r *http.Request, site http.Handler) {
		switch {
		case r.URL.Path == "/terraform/":
			fmt.Fprint(w, `<html><a href="../">..</a> <a href="1.5.0/">1.5.0</a> <a href="/terraform/1.5.7">1.5.7</a></html>`)
		case path.Ext(r.URL.Path) == ".json", strings.HasSuffix(r.URL.Path, "SUMS.sig"):
			w.WriteHeader(missing)
		default:
			r.URL.Path = strings.Replace(r.URL.Path, ".72D7468F", "", 1)
			site.ServeHTTP(w, r)
		}
	}
}

// behind puts a front, under a path of its own, between tfmend and the site.
func behind(m fixture.BareMachine, f front) string {
	const prefix = "/artifactory/hashicorp"
	server := httptest.NewServer(http.StripPrefix(prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { f(w, r, m.Site) })))
	m.T.Cleanup(server.Close)
	return server.URL + prefix
}

func TestMirrorsAsTheyAreServed(t *testing.T) {
	t.Parallel()
	for name, f := range map[string]front{
		"an object store": servedAs("binary/octet-stream", "binary/octet-stream"),
		"charsets":        servedAs("application/json; charset=utf-8", "application/zip; charset=utf-8"),
		"Artifactory":     servedAs("application/json;charset=ISO-8859-1", "application/x-zip-compressed"),
		"plain text":      servedAs("text/plain", "application/octet-stream"),
		"no type or length": restyled(func(header http.Header, _ *http.Request, body []byte) []byte {
			header["Content-Type"] = nil
			return body
		}),
		"compression": restyled(func(header http.Header, _ *http.Request, body []byte) []byte {
			header.Set("Content-Encoding", "gzip")
			var packed bytes.Buffer
			packer := gzip.NewWriter(&packed)
			_, _ = packer.Write(body)
			_ = packer.Close()
			return packed.Bytes()
		}),
		"its own URLs in the index": restyled(func(_ http.Header, r *http.Request, body []byte) []byte {
			if path.Ext(r.URL.Path) != ".json" {
				return body
			}
			return bytes.ReplaceAll(body, []byte("/terraform/1."), []byte("/artifactory/hashicorp/terraform/1."))
		}),
		"redirects to blobs": func(w http.ResponseWriter, r *http.Request, site http.Handler) {
			if r.URL.Path != "/blob" {
				http.Redirect(w, r, "/artifactory/hashicorp/blob?key="+r.URL.Path, http.StatusFound)
				return
			}
			r.URL.Path = r.URL.Query().Get("key")
			servedAs("binary/octet-stream", "binary/octet-stream")(w, r, site)
		},
		"no index":               madeForTfenv(http.StatusNotFound),
		"no index, and S3's 403": madeForTfenv(http.StatusForbidden),
	} {
		t.Run(name, func(t *testing.T) {
			m := fixture.NewBareMachine(t, "1.5.0", "1.5.7")
			m.Setenv("TFMEND_MIRROR", behind(m, f))
			m.Write(".terraform-version", "~> 1.5.0")
			for fault, cause := range map[mirrortest.Fault]string{
				mirrortest.TamperedArchive: "checksum does not match",
				mirrortest.BadSignature:    "unable to verify checksums signature",
			} {
				m.Site.SetFault(fault)
				m.Tfmend("fmt").WantCode(1).WantMessage(cause)
				fixture.WantEqual(t, "files left behind", len(m.Leftovers()), 0)
			}
			m.Site.SetFault(mirrortest.Healthy)
			m.Tfmend("fmt").WantCode(0).WantOutput("fake 1.5.7 fmt")
			m.Tfmend("mend", "install", "1.5.99").WantCode(1).WantMessage("1.5.99", "40")
		})
	}
}

func TestTfenvRemoteIsTheMirror(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t, "1.5.7", "1.6.0")
	storage := behind(m, func(w http.ResponseWriter, r *http.Request, site http.Handler) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("the mirror's password followed a redirect to another server")
		}
		site.ServeHTTP(w, r)
	})
	remote := behind(m, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		if user, password, _ := r.BasicAuth(); user != "ci" || password != "s3cret" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.Redirect(w, r, storage+r.URL.Path, http.StatusTemporaryRedirect)
	})
	// The default mirror must not be reached, even if TFENV_REMOTE were ignored.
	m.Setenv("HTTPS_PROXY", m.Site.URL)
	m.Setenv("TFENV_REMOTE", remote)
	m.Tfmend("mend", "install", "1.6.0").WantCode(0).WantMessage("from " + m.Site.URL)

	m.Unsetenv("TFMEND_MIRROR")
	m.Write(".terraform-version", "1.5.7")
	m.Tfmend("fmt").WantCode(1).WantMessage("401", "TFENV_REMOTE")

	m.Setenv("TFENV_NETRC_PATH", m.Path("netrc"))
	m.Tfmend("fmt").WantCode(1).WantMessage("TFENV_NETRC_PATH", "no such file")
	m.Write("netrc", "machine 127.0.0.1 login ci password two s3cret")
	m.Tfmend("fmt").WantCode(1).WantMessage("not a .netrc file").WantHidden("s3cret")
	m.Write("netrc", "machine other.test login ci password s3cret\n")
	m.Tfmend("fmt").WantCode(1).WantMessage("401")
	m.Write("netrc", "\ufeff# ours\r\nmachine other.test login a password b\r\n\r\nmachine 127.0.0.1\r\n  login ci\r\n  password s3cret\r\n")
	m.Tfmend("mend", "install", "1.5.7").WantCode(0).WantHidden("s3cret")
	m.Tfmend("mend", "uninstall", "1.5.7").WantCode(0)
	m.Unsetenv("TFENV_NETRC_PATH")

	m.Setenv("TFENV_REMOTE_USER", "ci")
	m.Setenv("TFENV_REMOTE_PASSWORD", "s3cret")
	m.Tfmend("fmt").WantCode(0).WantOutput("fake 1.5.7").WantMessage("from " + remote).WantHidden("s3cret")
	m.Tfmend("mend", "doctor").WantHidden("s3cret")

	m.Setenv("TFENV_REMOTE", "not a URL")
	m.Tfmend("fmt").WantCode(0).WantSilence()
	m.Tfmend("mend", "install", "1.4.0").WantCode(1).WantMessage("TFENV_REMOTE", "must be an http or https URL")
}

func TestMirrorThatAsksForALogin(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t)
	m.Setenv("TFMEND_MIRROR", behind(m, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		fmt.Fprint(w, "<html><form>Sign in</form></html>")
	}))
	for _, want := range []string{"1.5.7", "latest"} {
		m.Tfmend("mend", "install", want).WantCode(1).WantMessage("web page", "login")
	}
}
