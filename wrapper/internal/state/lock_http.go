package state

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
)

const (
	// A lock's description takes a few hundred bytes.
	maxLockAnswer = 1 << 16
	// patience allows for the upload of a large state.
	patience = 2 * time.Minute
)

// HTTPBackend is the settings of an http backend. Those that are not in Config come from the environment.
type HTTPBackend struct {
	Config string
	Getenv func(name string) string
}

// Setting returns the value of an argument of the backend, or "".
func (b HTTPBackend) Setting(name string) string {
	return cmp.Or(gjson.Get(b.Config, name).String(), b.Getenv("TF_HTTP_"+strings.ToUpper(name)))
}

// Holder asks the server who holds the lock, for a Terraform that does not pass the answer on.
// The only way to ask is to request the lock. If that is granted, it is released again, and held is false.
func (b HTTPBackend) Holder(ctx context.Context) (l rules.Lock, held bool, err error) {
	probe := rules.Lock{ID: rand.Text(), Operation: ProbeOperation, Who: Me(), Created: time.Now().UTC()}
	status, answer, err := b.send(ctx, b.method("lock", "LOCK"), b.Setting("lock_address"), encodeLock(probe))
	if err != nil {
		return l, false, err
	}
	switch status {
	case http.StatusConflict, http.StatusLocked:
		if json.Unmarshal(answer, &l) != nil || l.ID == "" {
			return rules.Lock{}, true, errors.New("the server does not say")
		}
		return l, true, nil
	case http.StatusOK:
		return l, false, b.Unlock(context.WithoutCancel(ctx), probe)
	}
	return l, false, statusError(status)
}

// Unlock releases a lock by its id, as its holder would. `terraform force-unlock` sends no id, and repeats a
// request that got no answer, so it can release the lock of the run that comes next.
func (b HTTPBackend) Unlock(ctx context.Context, l rules.Lock) error {
	status, _, err := b.send(ctx, b.method("unlock", "UNLOCK"), b.Setting("unlock_address"), encodeLock(l))
	if err == nil && status != http.StatusOK {
		return statusError(status)
	}
	return err
}

// Write stores a state as the holder of a lock would, which no Terraform command can do for another's lock.
func (b HTTPBackend) Write(ctx context.Context, lockID string, state []byte) error {
	address, err := url.Parse(b.Setting("address"))
	if err != nil {
		return errBadSetting
	}
	query := address.Query()
	query.Set("ID", lockID)
	address.RawQuery = query.Encode()
	status, _, err := b.send(ctx, b.method("update", http.MethodPost), address.String(), state)
	if err == nil && !slices.Contains([]int{http.StatusOK, http.StatusCreated, http.StatusNoContent}, status) {
		return statusError(status)
	}
	return err
}

// errBadSetting does not quote the address, which may hold a token.
var errBadSetting = errors.New("an address or a method of the backend is not valid")

func statusError(status int) error { return fmt.Errorf("the server answered with status %d", status) }

// encodeLock gives each of Terraform's fields, as GitLab requires.
func encodeLock(l rules.Lock) []byte {
	data, _ := json.Marshal(struct { // strings always encode, as does a time that was decoded
		rules.Lock
		Info, Version string
	}{Lock: l})
	return data
}

func (b HTTPBackend) method(action, usual string) string {
	return cmp.Or(b.Setting(action+"_method"), usual)
}

// send makes a request as Terraform would, but only once.
func (b HTTPBackend) send(ctx context.Context, method, address string, body []byte) (int, []byte, error) {
	config, err := b.tlsConfig()
	if err != nil {
		return 0, nil, err
	}
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return 0, nil, errBadSetting
	}
	for name, value := range gjson.Get(b.Config, "headers").Map() { // only OpenTofu has them
		req.Header.Set(name, value.String())
	}
	sum := md5.Sum(body)
	req.Header.Set("Content-MD5", base64.StdEncoding.EncodeToString(sum[:]))
	req.Header.Set("Content-Type", "application/json")
	if user := b.Setting("username"); user != "" {
		req.SetBasicAuth(user, b.Setting("password"))
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}
	resp, err := (&http.Client{Transport: transport, Timeout: patience, CheckRedirect: keepMethod}).Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return 0, nil, fmt.Errorf("no answer from the server: %w", failure.Err) // the address may hold a token
	} else if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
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

func (b HTTPBackend) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: gjson.Get(b.Config, "skip_cert_verification").Bool()}
	if authority := b.Setting("client_ca_certificate_pem"); authority != "" {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM([]byte(authority))
	}
	if certificate := b.Setting("client_certificate_pem"); certificate != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(b.Setting("client_private_key_pem")))
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
