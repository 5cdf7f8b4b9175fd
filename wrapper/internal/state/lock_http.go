package state

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	// A lock's description takes a few hundred bytes.
	maxLockAnswer = 1 << 16
	lockPatience  = 30 * time.Second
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
func (b HTTPBackend) Holder(ctx context.Context) (l Lock, held bool, err error) {
	// The fields are Terraform's. GitLab requires each of them.
	request, _ := json.Marshal(struct { // strings and the present time always encode
		Lock
		Info, Version string
	}{Lock: Lock{ID: rand.Text(), Operation: ProbeOperation, Who: Me(), Created: time.Now().UTC()}})

	status, answer, err := b.send(ctx, "lock", request)
	if err != nil {
		return l, false, err
	}
	switch status {
	case http.StatusConflict, http.StatusLocked:
		if json.Unmarshal(answer, &l) != nil || l.ID == "" {
			return Lock{}, true, errors.New("the server does not say")
		}
		return l, true, nil
	case http.StatusOK:
		status, _, err = b.send(context.WithoutCancel(ctx), "unlock", request)
		if err != nil || status == http.StatusOK {
			return l, false, err
		}
	}
	return l, false, fmt.Errorf("the server answered with status %d", status)
}

// send makes the request that Terraform would for an action, which is "lock" or "unlock".
func (b HTTPBackend) send(ctx context.Context, action string, body []byte) (status int, answer []byte, err error) {
	config, err := b.tlsConfig()
	if err != nil {
		return 0, nil, err
	}
	method := cmp.Or(b.Setting(action+"_method"), strings.ToUpper(action))
	req, err := http.NewRequestWithContext(ctx, method, b.Setting(action+"_address"), bytes.NewReader(body))
	if err != nil {
		return 0, nil, fmt.Errorf("its %s_address or %[1]s_method is not valid", action)
	}
	req.Header.Set("Content-Type", "application/json")
	if user := b.Setting("username"); user != "" {
		req.SetBasicAuth(user, b.Setting("password"))
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}
	resp, err := (&http.Client{Transport: transport, Timeout: lockPatience}).Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return 0, nil, failure.Err // without the address, which may hold a token
	} else if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	answer, err = io.ReadAll(io.LimitReader(resp.Body, maxLockAnswer))
	return resp.StatusCode, answer, err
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
