//go:build unix && faults

package keepalive

import (
	"crypto/sha1"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// tokenService stands for all that starts an AWS session: GitHub's OIDC endpoint,
// the part of STS that assumes roles, and the SSO portal.
type tokenService struct {
	URL string
	o   fixture.OnAWS

	mu     sync.Mutex
	issued []stack.AWSSession
	// life is what a session is said to have left.
	life time.Duration
}

const requestToken, idToken, ssoToken = "request-token", "id-token", "sso-token"

func newTokenService(t *testing.T, o fixture.OnAWS) *tokenService {
	// The AWS CLI keeps a session until it has 15 minutes left.
	s := &tokenService{o: o, issued: []stack.AWSSession{o.Account.Session()}, life: 12 * time.Minute}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.URL = server.URL
	o.Setenv("AWS_ENDPOINT_URL_STS", s.URL)
	o.Setenv("AWS_ENDPOINT_URL_SSO", s.URL)
	o.Setenv("NO_PROXY", "127.0.0.1")
	return s
}

func (s *tokenService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch action := r.FormValue("Action"); {
	case r.URL.Path == "/oidc" && r.Header.Get("Authorization") == "Bearer "+requestToken &&
		r.FormValue("audience") == "sts.amazonaws.com":
		fmt.Fprintf(w, `{"value": %q}`, idToken)
	case r.URL.Path == "/federation/credentials" && r.Header.Get("X-Amz-Sso_bearer_token") == ssoToken:
		session, end := s.issue(r.FormValue("role_name"))
		fmt.Fprintf(w, `{"roleCredentials": {"accessKeyId": %q, "secretAccessKey": %q, "sessionToken": %q, `+
			`"expiration": %d}}`,
			session.AccessKeyID, session.SecretAccessKey, session.Token, end.UnixMilli())
	case action == "AssumeRole" || action == "AssumeRoleWithWebIdentity" && r.FormValue("WebIdentityToken") == idToken:
		session, end := s.issue(filepath.Base(r.FormValue("RoleArn")))
		fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%s</AccessKeyId>"+
			"<SecretAccessKey>%s</SecretAccessKey><SessionToken>%s</SessionToken>"+
			"<Expiration>%s</Expiration></Credentials>"+
			"<AssumedRoleUser><Arn>%s</Arn></AssumedRoleUser></%[1]sResult></%[1]sResponse>",
			action, session.AccessKeyID, session.SecretAccessKey, session.Token, end.UTC().Format(time.RFC3339),
			session.ARN())
	case action == "GetCallerIdentity":
		gateway, _ := url.Parse(s.o.Account.URL) // it is a test server's
		(&httputil.ReverseProxy{Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(gateway)
			again, _ := http.NewRequest(http.MethodPost, "/", strings.NewReader(r.PostForm.Encode())) // it is valid
			p.Out.Body, p.Out.ContentLength = again.Body, again.ContentLength
		}}).ServeHTTP(w, r)
	default:
		http.Error(w, "not signed in", http.StatusForbidden)
	}
}

func (s *tokenService) issue(role string) (stack.AWSSession, time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	session := s.o.Account.NewSession(s.o.Account.Account, role)
	s.issued = append(s.issued, session)
	return session, time.Now().Add(s.life)
}

func (s *tokenService) sessions() []stack.AWSSession {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.issued)
}

// endSessionsMidApply ends all sessions after the first write. It first waits for
// this many more: once a second refresh has begun, the first one's keys are being served.
func (s *tokenService) endSessionsMidApply(t *testing.T, await int) {
	s.o.Account.After(stack.NthAWS(1, stack.Action("PutParameter")), func() {
		old := s.sessions()
		deadline := time.Now().Add(3 * time.Minute)
		for ; len(s.sessions()) < len(old)+await; time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Error("no new session was started")
				return
			}
		}
		for _, session := range old {
			s.o.Account.End(session)
		}
	})
}

// recipe is a project that runs a part of docs/credentials.md.
type recipe struct {
	fixture.OnAWS
	t       *testing.T
	service *tokenService
	text    string
}

func newRecipe(t *testing.T, heading string) recipe {
	t.Parallel()
	page, err := os.ReadFile("../../docs/credentials.md")
	fixture.WantEqual(t, "reading the page", err, nil)
	r := recipe{OnAWS: fixture.NewOnAWS(t, fixture.AWSParameter), t: t}
	r.text = r.find(string(page), "(?s)\n### "+heading+"\n.*?```[a-z]+\n(.*?)```")
	r.service = newTokenService(t, r.OnAWS)
	r.Unsetenv("TFMEND_REFRESH_COMMAND")
	r.Setenv("TFMEND_REFRESH_TIMEOUT", "2m")
	for name, path := range map[string]string{
		"terraform": harness.Tfmend(t), "aws": harness.Path(t, stack.AWSCLI), "vault": harness.Path(t, stack.Vault),
	} {
		r.WriteScript("../bin/"+name, fmt.Sprintf(`exec '%s' "$@"`, path))
	}
	r.Setenv("PATH", r.Path("../bin")+":"+r.Getenv("PATH"))
	return r
}

func (r recipe) find(text, pattern string) string {
	r.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		r.t.Fatalf("docs/credentials.md has nothing like %s", pattern)
	}
	return match[1]
}

func (r recipe) signOut() {
	for name := range r.Account.Session().Env() {
		r.Unsetenv(name)
	}
}

// wantUnbroken runs a script, which must apply once with no word from tfmend and no refused request.
func (r recipe) wantUnbroken(script string) {
	r.t.Helper()
	result := r.Run(r.Command("bash", "-ec", script)).WantCode(0).WantSilence().WantApplies(1)
	for _, s := range r.service.sessions() {
		result.WantHidden(s.SecretAccessKey, s.Token)
	}
	fixture.WantEqual(r.t, "refused requests", r.Account.Requests(stack.ExpiredAWS), nil)
	fixture.WantEqual(r.t, "writes", r.Account.Landed(), map[string]int{"ssm PutParameter": 1})
	fixture.WantEqual(r.t, "who acted", r.Actors(stack.AnyAWS), []string{r.Account.Account + "/deploy"})
}

// thenApply follows a recipe for the shell, with an interval that a test can wait for.
const thenApply = "TFMEND_REFRESH_EVERY=500ms terraform apply -auto-approve"

func TestRecipeForGitHubOIDC(t *testing.T) {
	r := newRecipe(t, "GitHub Actions with OIDC to AWS")
	r.Write("../workflow.yml", r.text)
	r.Run(r.Command(harness.Path(t, stack.Actionlint), "-shellcheck=", "-pyflakes=", "../workflow.yml")).WantCode(0)

	r.Setenv("ACTIONS_ID_TOKEN_REQUEST_URL", r.service.URL+"/oidc?api-version=2.0")
	r.Setenv("ROLE_ARN", r.find(r.text, `ROLE_ARN: (.*)`))
	r.Setenv("TFMEND_REFRESH_COMMAND", r.find(r.text, `COMMAND: \|\n((?: {8}.*\n)+)`))
	r.Setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "wrong")
	r.Tfmend("mend", "doctor", "-refresh").WantCode(1).WantOutput("TFMEND_REFRESH_COMMAND failed")
	r.Setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", requestToken)
	r.service.endSessionsMidApply(t, 2)
	r.wantUnbroken(thenApply)
}

func TestRecipeForGitLab(t *testing.T) {
	r := newRecipe(t, "GitLab with OIDC to AWS")
	r.signOut()
	r.Setenv("ID_TOKEN", idToken)
	r.Setenv("AWS_ROLE_ARN", r.find(r.text, `AWS_ROLE_ARN: (.*)`))
	r.service.life = 0 // the SDK renews a session when its stated time is up
	r.service.endSessionsMidApply(t, 0)
	r.wantUnbroken(strings.ReplaceAll(r.find(r.text, `(?s)script:\n(.*)`), "    - ", ""))
}

func TestRecipeForSSO(t *testing.T) {
	r := newRecipe(t, "AWS SSO")
	r.signOut()
	r.Write(r.Home+"/.aws/config", fmt.Sprintf(`[profile deploy]
sso_session = work
sso_account_id = %s
sso_role_name = deploy

[sso-session work]
sso_region = %s
sso_start_url = %s
`, r.Account.Account, stack.AWSRegion, r.service.URL))
	// This is what `aws sso login` leaves.
	r.Write(fmt.Sprintf("%s/.aws/sso/cache/%x.json", r.Home, sha1.Sum([]byte("work"))),
		fmt.Sprintf(`{"accessToken": %q, "expiresAt": "2999-01-01T00:00:00Z"}`, ssoToken))
	r.service.endSessionsMidApply(t, 2)
	r.wantUnbroken(r.text + thenApply)
}

func TestRecipeForVault(t *testing.T) {
	r := newRecipe(t, "Vault")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fixture.WantEqual(t, "finding a port", err, nil)
	address := listener.Addr().String()
	listener.Close()
	r.Setenv("VAULT_ADDR", "http://"+address)
	r.Setenv("VAULT_TOKEN", "root")
	for name, value := range r.Account.NewSession(r.Account.Account, "deploy").Env() {
		r.Setenv(name, value) // Vault's own session does not end
	}
	r.Start(r.Command(harness.Path(t, stack.Vault), "server", "-dev", "-dev-root-token-id=root",
		"-dev-listen-address="+address)).
		Await("Development mode should NOT be used")
	r.Run(r.Command("sh", "-ec", `vault secrets enable aws
vault write aws/config/root region="$AWS_REGION" sts_region="$AWS_REGION" \
  sts_endpoint="$AWS_ENDPOINT_URL_STS" iam_endpoint="$AWS_ENDPOINT_URL"
vault write aws/roles/deploy credential_type=assumed_role role_arns=arn:aws:iam::123456789012:role/deploy`)).WantCode(0)
	r.signOut()
	r.service.endSessionsMidApply(t, 2)
	r.wantUnbroken(r.text + thenApply)
}
