//go:build unix && faults

package retry

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A mockCloud stores JSON objects by path, behind a token that can expire.
type mockCloud struct {
	*httptest.Server
	project *harness.Project

	mu      sync.Mutex
	session int
	objects map[string]string
	creates int
	// expireAt ends the session just before the first request that it matches.
	expireAt func(*http.Request) bool
}

// A cloudAPI is one vendor's way to create an object, and the provider that speaks it.
type cloudAPI struct {
	provider stack.Provider
	// connect writes the configuration, whose resource is at address.
	connect func(*mockCloud)
	address string
	// open answers the requests that need no token, and reports whether this is one. It may be nil.
	open func(*mockCloud, http.ResponseWriter, *http.Request) bool
	// create stores an object, and answers with an operation to poll.
	create           func(m *mockCloud, w http.ResponseWriter, r *http.Request, body string)
	refusal, missing string
}

// token is a JWT, since the Azure provider reads its claims.
func (m *mockCloud) token() string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"oid": %q, "tid": %[1]q, "appid": %[1]q, "jti": "%d"}`, azureID, m.session)
	return encode([]byte(`{"alg": "none"}`)) + "." + encode(claims) + ".x"
}

func (api cloudAPI) start(t *testing.T) *mockCloud {
	m := &mockCloud{project: harness.New(t, stack.Terraform), objects: map[string]string{}}
	m.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.expireAt != nil && m.expireAt(r) {
			m.session, m.expireAt = m.session+1, nil
			m.project.Write("token", m.token())
		}
		w.Header().Set("Content-Type", "application/json")
		body, _ := io.ReadAll(r.Body) // a client that hangs up gets no answer
		switch {
		case api.open != nil && api.open(m, w, r):
		case r.Header.Get("Authorization") != "Bearer "+m.token():
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, api.refusal)
		case r.Method != http.MethodGet:
			m.creates++
			api.create(m, w, r, string(body))
		case m.objects[r.URL.Path] != "":
			fmt.Fprint(w, m.objects[r.URL.Path])
		default:
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, api.missing)
		}
	}))
	t.Cleanup(m.Close)
	// The Google provider asks a public host who it is, and does without the answer.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	p := m.project
	p.Setenv("HTTP_PROXY", proxy.URL)
	p.Setenv("HTTPS_PROXY", proxy.URL)
	p.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: m.Certificate().Raw})))
	p.Setenv("SSL_CERT_FILE", p.Path("ca.pem"))
	p.Write("token", m.token())
	p.Require(api.provider)
	api.connect(m)
	return m
}

func (m *mockCloud) expire(at func(*http.Request) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.expireAt = at
}

func (m *mockCloud) created() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.creates
}

// tokenIn puts the token in an environment variable, which the refresh command renews.
func (m *mockCloud) tokenIn(variable string) {
	m.project.Setenv(variable, m.project.Read("token"))
	m.project.Setenv("TFMEND_REFRESH_COMMAND", `echo "`+variable+`=$(cat token)"`)
}

func withField(object, name, value string) string {
	object, _ = sjson.Set(object, name, value) // the name is plain
	return object
}

var googleAPI = cloudAPI{
	provider: stack.Google, address: "google_compute_ssl_certificate.it",
	connect: func(m *mockCloud) {
		m.tokenIn("GOOGLE_OAUTH_ACCESS_TOKEN")
		m.project.Write("main.tf", fmt.Sprintf(`
provider "google" {
  project                 = "app"
  compute_custom_endpoint = "%s/compute/v1/"
}
resource "google_compute_ssl_certificate" "it" {
  name_prefix = "it-"
  certificate = "certificate"
  private_key = "key"
}`, m.URL))
	},
	create: func(m *mockCloud, w http.ResponseWriter, r *http.Request, body string) {
		self := path.Join(r.URL.Path, gjson.Get(body, "name").Str)
		m.objects[self] = withField(body, "selfLink", m.URL+self)
		m.objects["/compute/v1/projects/app/global/operations/1"] = `{"name": "1", "status": "DONE"}`
		fmt.Fprint(w, `{"name": "1", "status": "RUNNING"}`)
	},
	refusal: `{"error": {"code": 401, "status": "UNAUTHENTICATED", "message": "Request had invalid authentication credentials. ` +
		`Expected OAuth 2 access token, login cookie or other valid authentication credential."}}`,
	missing: `{"error": {"code": 404, "message": "not found"}}`,
}

const azureID = "00000000-0000-0000-0000-000000000001"

// The provider signs in for itself, so each run of Terraform has a new token.
var azureAPI = cloudAPI{
	provider: stack.AzureRM, address: "azurerm_network_security_group.it",
	connect: func(m *mockCloud) {
		m.project.Setenv("ARM_PROVIDER_ENHANCED_VALIDATION", "false")
		m.project.Write("main.tf", fmt.Sprintf(`
provider "azurerm" {
  features {}
  metadata_host   = %q
  subscription_id = %q
  tenant_id       = %[2]q
  client_id       = %[2]q
  client_secret   = "secret"
  use_cli         = false

  resource_provider_registrations = "none"
}
resource "azurerm_network_security_group" "it" {
  name                = "it"
  resource_group_name = "app"
  location            = "westeurope"
}`, m.Listener.Addr(), azureID))
	},
	open: func(m *mockCloud, w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path == "/metadata/endpoints":
			fmt.Fprintf(w, `{"name": "mock", "resourceManager": %q, "microsoftGraphResourceId": %[1]q, 
  "suffixes": {"storage": "storage.invalid", "keyVaultDns": "vault.invalid"},
  "authentication": {"loginEndpoint": %[1]q, "audiences": [%[1]q], "tenant": "common", "identityProvider": "AAD"}}`, m.URL)
		case strings.HasSuffix(r.URL.Path, "/token"):
			fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, m.token())
		default:
			return false
		}
		return true
	},
	create: func(m *mockCloud, w http.ResponseWriter, r *http.Request, body string) {
		m.objects[r.URL.Path] = withField(body, "id", r.URL.Path)
		m.objects["/operations/1"] = `{"status": "Succeeded"}`
		w.Header().Set("Azure-AsyncOperation", m.URL+"/operations/1")
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, withField(m.objects[r.URL.Path], "properties.provisioningState", "Updating"))
	},
	refusal: `{"error": {"code": "ExpiredAuthenticationToken", "message": "The access token expiry UTC time is earlier than current UTC time."}}`,
	missing: `{"error": {"code": "ResourceNotFound", "message": "not found"}}`,
}

var restAPI = cloudAPI{
	provider: stack.RestAPI, address: "restapi_object.it",
	connect: func(m *mockCloud) {
		m.tokenIn("TF_VAR_token")
		m.project.Write("main.tf", fmt.Sprintf(`
variable "token" { sensitive = true }
provider "restapi" {
  uri     = %q
  headers = { Authorization = "Bearer ${var.token}" }
}
resource "restapi_object" "it" {
  path = "/objects"
  data = jsonencode({ id = "it" })
}`, m.URL))
	},
	create: func(m *mockCloud, w http.ResponseWriter, _ *http.Request, body string) {
		m.objects["/objects/it"] = body
		fmt.Fprint(w, body)
	},
	refusal: `{"error": "invalid_token", "error_description": "The access token expired"}`,
}

func TestRefusedCreateIsSentAgain(t *testing.T) {
	isCreate := func(r *http.Request) bool {
		return r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "/token")
	}
	fixture.InParallel(t, map[string]cloudAPI{"google": googleAPI, "azurerm": azureAPI, "restapi": restAPI}, func(t *testing.T, api cloudAPI) {
		plain := api.start(t)
		plain.expire(isCreate)
		plain.project.Terraform("apply", "-auto-approve").WantCode(1).WantOutput("401")

		m := api.start(t)
		m.project.Terraform("plan", "-out=saved").WantCode(0)
		m.expire(isCreate)
		m.project.Tfmend("apply", "saved").WantCode(0).WantApplies(2)
		fixture.WantEqual(t, "creates", m.created(), 1)
		fixture.WantEqual(t, "the state", m.project.State().Addresses(), []string{api.address})
	})
}

func TestCreateThatWasBeingPolledIsNotSentAgain(t *testing.T) {
	isPoll := func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/operations/") }
	fixture.InParallel(t, map[string]cloudAPI{"google": googleAPI, "azurerm": azureAPI}, func(t *testing.T, api cloudAPI) {
		plain := api.start(t)
		plain.expire(isPoll)
		plain.project.Terraform("apply", "-auto-approve").WantCode(1).WantOutput("401")
		fixture.WantEqual(t, "plain Terraform's state", plain.project.State().Addresses(), nil)

		m := api.start(t)
		m.expire(isPoll)
		stop := m.project.Tfmend("apply", "-auto-approve").WantCode(1).WantApplies(1).WantMessage("may have made an object")
		fixture.WantEqual(t, "creates", m.created(), 1)

		m.tokenIn("GOOGLE_OAUTH_ACCESS_TOKEN")
		s := fixture.Scenario{Project: m.project, T: t}
		for id := range m.objects {
			if !strings.Contains(id, "/operations/") {
				command := strings.TrimSuffix(s.OfferedCommand(stop, "If it exists"), "ID")
				s.RunAsPrinted(command + strings.TrimPrefix(id, "/compute/v1/")).WantCode(0)
			}
		}
		fixture.WantEqual(t, "the state", m.project.State().Addresses(), []string{api.address})
	})
}

// The provider works with a child token of its own making. Vault refuses a revoked one as it does an expired one.
func TestVaultsDeadChildTokenIsRetried(t *testing.T) {
	t.Parallel()
	setUp := func() *harness.Project {
		p, vault := harness.New(t, stack.Terraform), harness.Path(t, stack.Vault)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		address := listener.Addr().String()
		listener.Close()
		p.Setenv("VAULT_ADDR", "http://"+address)
		p.Setenv("VAULT_TOKEN", "root")
		p.Start(p.Command(vault, "server", "-dev", "-dev-root-token-id=root", "-dev-listen-address="+address)).Await("Development mode should NOT be used")
		p.Require(stack.VaultProvider)
		p.WriteScript("revoke", strings.ReplaceAll(`for accessor in $(VAULT list auth/token/accessors | tail -n +3); do
  if VAULT token lookup -accessor "$accessor" | grep -q token-terraform; then VAULT token revoke -accessor "$accessor"; fi
done`, "VAULT", vault))
		p.Write("main.tf", `
resource "vault_policy" "first" {
  name   = "first"
  policy = "# none"
}
resource "terraform_data" "outlasts_the_token" {
  depends_on = [vault_policy.first]
  provisioner "local-exec" { command = "echo >>step.runs; ./revoke" }
}
resource "vault_policy" "second" {
  depends_on = [terraform_data.outlasts_the_token]
  name       = "second"
  policy     = "# none"
}`)
		return p
	}
	setUp().Terraform("apply", "-auto-approve").WantCode(1).WantOutput("invalid token")

	s := fixture.Scenario{Project: setUp(), T: t}
	s.Tfmend("apply", "-auto-approve").WantCode(0).WantApplies(2)
	fixture.WantEqual(t, "runs of the step", s.Runs("step"), 1)
	fixture.WantEqual(t, "the next plan", s.Pending(), nil)
}
