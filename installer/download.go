package installer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	connectTimeout = 10 * time.Second
	// stallTimeout limits silence and not the whole transfer, so a slow link
	// finishes and a dead one does not hang.
	stallTimeout = 30 * time.Second
	// maxDownloadSize is several times the size of an archive.
	maxDownloadSize = 256 << 20
)

// download returns the file at address. progress is a terminal to draw on, or nil.
func download(ctx context.Context, via http.RoundTripper, address string, progress io.Writer) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	resp, err := (&http.Client{Transport: via}).Do(req)
	if err != nil {
		// The outer error quotes the URL of a redirect, which may hold a token.
		return nil, fmt.Errorf("cannot reach %s: %w", address, errors.Unwrap(err))
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %w", address, status(resp.StatusCode))
	}
	var body io.Reader = http.MaxBytesReader(nil, resp.Body, maxDownloadSize)
	if progress != nil {
		m := &meter{in: body, out: progress, total: resp.ContentLength}
		defer m.wipe()
		body = m
	}
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, fmt.Errorf("the download of %s was cut short: %w", address, err)
	}
	return data, nil
}

// A status is an HTTP status other than 200.
type status int

func (s status) Error() string { return fmt.Sprintf("%d %s", int(s), http.StatusText(int(s))) }

// isMissing includes 403, which is S3's answer to a reader who may not list the bucket.
func isMissing(err error) bool {
	return errors.Is(err, status(http.StatusNotFound)) || errors.Is(err, status(http.StatusForbidden))
}

// mayPass reports whether a download is worth another try. After a timeout the user has waited long enough.
func mayPass(err error) bool {
	if s, ok := errors.AsType[status](err); ok {
		return s >= http.StatusInternalServerError || s == http.StatusTooManyRequests
	}
	if netErr, ok := errors.AsType[net.Error](err); ok {
		return !netErr.Timeout()
	}
	return errors.Is(err, io.EOF)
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

// A meter draws on one terminal line how much of a download has been read.
type meter struct {
	in    io.Reader
	out   io.Writer
	total int64 // negative if unknown

	done    int64
	drawnAt time.Time
	width   int
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.in.Read(p)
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

func (m *meter) wipe() {
	// Spaces work on consoles that know no escape sequences.
	_, _ = io.WriteString(m.out, "\r"+strings.Repeat(" ", m.width)+"\r")
}
