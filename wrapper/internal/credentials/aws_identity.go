package credentials

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"tfmend/internal/lazy"
	"tfmend/wrapper/internal/cmdline"
)

const (
	stsTimeout = 15 * time.Second
	// maxSTSAnswer is a hundred times the size of a real one.
	maxSTSAnswer = 64 << 10
	stsQuestion  = "Action=GetCallerIdentity&Version=2011-06-15"
)

// sts is AWS's token service. One call is not worth the start-up time of the AWS SDK.
type sts struct{ endpoint, region string }

// stsFor returns the service that AWS's own tools would ask, given the settings of their default profile.
func stsFor(env cmdline.Env, profile defaultProfile) sts {
	region := cmp.Or(env.Get("AWS_REGION"), env.Get("AWS_DEFAULT_REGION"), profile.values["region"], "us-east-1")
	public := "https://sts." + region + ".amazonaws.com"
	if strings.HasPrefix(region, "cn-") {
		public += ".cn"
	}
	own := cmp.Or(env.Get("AWS_ENDPOINT_URL_STS"), env.Get("AWS_ENDPOINT_URL"), profile.values["endpoint_url"])
	return sts{cmp.Or(own, public), region}
}

var errorCode = lazy.Regexp(`^[A-Za-z.]{1,64}$`)

// identify returns the ARN of whoever the keys belong to. For a role it leaves
// out the session's name, which changes with each sign-in.
func (s sts) identify(ctx context.Context, keys awsKeys) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, stsTimeout)
	defer cancel()
	request, err := s.request(ctx, keys, time.Now())
	if err != nil {
		return "", errors.New("the address of STS is not a URL")
	}
	// A redirect would take the session's token to another host.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if failure, failed := errors.AsType[*url.Error](err); failed {
		return "", fmt.Errorf("cannot reach STS: %w", failure.Err) // the URL may hold a password
	}
	defer response.Body.Close()
	var answer struct {
		ARN  string `xml:"GetCallerIdentityResult>Arn"`
		Code string `xml:"Error>Code"`
	}
	_ = xml.NewDecoder(io.LimitReader(response.Body, maxSTSAnswer)).Decode(&answer) // an error leaves it empty
	switch {
	case response.StatusCode != http.StatusOK && errorCode().MatchString(answer.Code):
		// The message beside the code may quote the request, with its token.
		return "", fmt.Errorf("STS answered %s", answer.Code)
	case response.StatusCode != http.StatusOK || answer.ARN == "":
		return "", fmt.Errorf("STS answered with status %d and no identity", response.StatusCode)
	case strings.Contains(answer.ARN, ":assumed-role/"):
		return answer.ARN[:strings.LastIndex(answer.ARN, "/")], nil
	}
	return answer.ARN, nil
}

// request makes a GetCallerIdentity, signed by AWS's Signature Version 4.
func (s sts) request(ctx context.Context, keys awsKeys, now time.Time) (*http.Request, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, s.endpoint, strings.NewReader(stsQuestion))
	if err != nil {
		return nil, err
	}
	stamp := now.UTC().Format(amzDate)
	var names, lines []string
	// The signature takes the headers in this, the alphabetical, order.
	for _, header := range [][2]string{
		{"content-type", "application/x-www-form-urlencoded; charset=utf-8"},
		{"host", r.Host}, {"x-amz-date", stamp}, {"x-amz-security-token", keys.token},
	} {
		if name, value := header[0], header[1]; value != "" {
			r.Header.Set(name, value)
			names, lines = append(names, name), append(lines, name+":"+value+"\n")
		}
	}
	signed, scope := strings.Join(names, ";"), stamp[:8]+"/"+s.region+"/sts/aws4_request"
	canonical := fmt.Sprintf("POST\n%s\n\n%s\n%s\n%x",
		cmp.Or(r.URL.EscapedPath(), "/"), strings.Join(lines, ""), signed, sha256.Sum256([]byte(stsQuestion)))
	text := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", stamp, scope, sha256.Sum256([]byte(canonical)))

	// Each part of the scope derives the next key, and the last key signs the text.
	signature := []byte("AWS4" + keys.secret)
	for _, part := range append(strings.Split(scope, "/"), text) {
		mac := hmac.New(sha256.New, signature)
		mac.Write([]byte(part))
		signature = mac.Sum(nil)
	}
	r.Header.Set("Authorization", fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%x",
		keys.id, scope, signed, signature))
	return r, nil
}
