package rescue

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"tfmend/rules"
	"tfmend/wrapper/internal/state"
)

const (
	// A lock's description takes a few hundred bytes.
	maxLockAnswer = 1 << 16
	// requestTimeout allows for the upload of a large state.
	requestTimeout = 2 * time.Minute
)

// httpBackend makes the requests to an http backend for which Terraform has no command.
// The settings that are not in config come from the environment.
type httpBackend struct {
	config string
	getenv func(name string) string
}

// setting returns the value of an argument of the backend, or "".
func (b httpBackend) setting(name string) string {
	return cmp.Or(gjson.Get(b.config, name).String(), b.getenv("TF_HTTP_"+strings.ToUpper(name)))
}

// holder asks the server who holds the lock, for a Terraform that does not pass the answer on.
// The only way to ask is to request the lock. If that is granted, it is released again, and the result is nil.
func (b httpBackend) holder(ctx context.Context) (*rules.Lock, error) {
	probe := rules.Lock{ID: rand.Text(), Operation: state.ProbeOperation, Who: state.Me(), Created: time.Now().UTC()}
	status, answer, err := b.send(ctx, cmp.Or(b.setting("lock_method"), "LOCK"), b.setting("lock_address"),
		encodeLock(probe), http.StatusOK, http.StatusConflict, http.StatusLocked)
	if err != nil {
		return nil, err
	}
	if status == http.StatusOK {
		// An interrupt must not leave this lock behind.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		return nil, b.unlock(ctx, probe)
	}
	var held rules.Lock
	if json.Unmarshal(answer, &held) != nil || held.ID == "" {
		return nil, errors.New("the server does not say")
	}
	return &held, nil
}

// unlock releases a lock by its id, as its holder would. `terraform force-unlock` sends no id, and repeats a
// request that got no answer, so it can release the lock of the run that comes next.
func (b httpBackend) unlock(ctx context.Context, l rules.Lock) error {
	method := cmp.Or(b.setting("unlock_method"), "UNLOCK")
	_, _, err := b.send(ctx, method, b.setting("unlock_address"), encodeLock(l), http.StatusOK)
	return err
}

// write stores a state as the holder of a lock would, which no Terraform command can do for another's lock.
func (b httpBackend) write(ctx context.Context, lockID string, data []byte) error {
	address, err := url.Parse(b.setting("address"))
	if err != nil {
		return errBadSetting
	}
	query := address.Query()
	query.Set("ID", lockID)
	address.RawQuery = query.Encode()
	method := cmp.Or(b.setting("update_method"), http.MethodPost)
	_, _, err = b.send(ctx, method, address.String(), data, http.StatusOK, http.StatusCreated, http.StatusNoContent)
	return err
}

// errBadSetting does not quote the address, which may hold a token.
var errBadSetting = errors.New("an address or a method of the backend is not valid")

// encodeLock gives each of Terraform's fields, as GitLab requires.
func encodeLock(l rules.Lock) []byte {
	data, _ := json.Marshal(struct { // strings always encode, as does a time that was decoded
		rules.Lock
		Info, Version string
	}{Lock: l})
	return data
}

// send makes a request as Terraform would, but only once. It returns the status, which must be among
// those wanted, and the answer.
func (b httpBackend) send(ctx context.Context, method, address string, body []byte, want ...int) (int, []byte, error) {
	config, err := b.tlsConfig()
	if err != nil {
		return 0, nil, err
	}
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return 0, nil, errBadSetting
	}
	for name, value := range gjson.Get(b.config, "headers").Map() { // only OpenTofu has them
		req.Header.Set(name, value.String())
	}
	sum := md5.Sum(body)
	req.Header.Set("Content-MD5", base64.StdEncoding.EncodeToString(sum[:]))
	req.Header.Set("Content-Type", "application/json")
	if user := b.setting("username"); user != "" {
		req.SetBasicAuth(user, b.setting("password"))
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}
	resp, err := (&http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: keepMethod}).Do(req)
	if err != nil {
		// The outer error quotes the address, which may hold a token.
		return 0, nil, fmt.Errorf("no answer from the server: %w", errors.Unwrap(err))
	}
	defer resp.Body.Close()
	if !slices.Contains(want, resp.StatusCode) {
		return 0, nil, fmt.Errorf("the server answered with status %d", resp.StatusCode)
	}
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxLockAnswer))
	return resp.StatusCode, answer, err
}

// keepMethod refuses a redirect that turns a write into a read, whose success would pass for the write's.
func keepMethod(next *http.Request, earlier []*http.Request) error {
	if next.Method != earlier[0].Method || len(earlier) >= 10 {
		return errors.New("the server redirects the request")
	}
	return nil
}

func (b httpBackend) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: gjson.Get(b.config, "skip_cert_verification").Bool()}
	if authority := b.setting("client_ca_certificate_pem"); authority != "" {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM([]byte(authority))
	}
	if certificate := b.setting("client_certificate_pem"); certificate != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(b.setting("client_private_key_pem")))
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
