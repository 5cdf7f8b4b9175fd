package credentials

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"tfmend/internal/lazy"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/workdir"
)

// AWS's SDKs rank keys in the environment first, a profile next, and a server of
// keys last. Moving keys from the environment to a server would therefore let a
// profile take over. So keys are served only if nothing asks for a profile, and
// Terraform is shown no profile that could sign in.

// otherSources are the variables that choose credentials which outrank a server.
var otherSources = []string{"AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE"}

// plainSettings are those of a profile that have no say in who it signs in as.
var plainSettings = []string{
	"region", "output", "ca_bundle", "endpoint_url", "services", "ignore_configured_endpoint_urls", "s3",
	"use_fips_endpoint", "use_dualstack_endpoint", "sts_regional_endpoints", "retry_mode", "max_attempts",
	"defaults_mode", "request_checksum_calculation", "response_checksum_validation", "cli_pager", "cli_binary_format",
}

// defaultProfile is the part of AWS's shared files that Terraform is shown while keys are served.
type defaultProfile struct {
	// values holds the default profile's plain settings. One that is a table has its lines as its value.
	values map[string]string
	// services is the text of the sections that list endpoints.
	services string
}

// readDefaultProfile reads the shared files. dir is where Terraform runs.
func readDefaultProfile(env cmdline.Env, dir string) defaultProfile {
	p := defaultProfile{values: map[string]string{}}
	home := filepath.Join(cmp.Or(env.Get("HOME"), env.Get("USERPROFILE")), ".aws")
	for _, path := range []string{
		cmp.Or(env.Get("AWS_CONFIG_FILE"), filepath.Join(home, "config")),
		cmp.Or(env.Get("AWS_SHARED_CREDENTIALS_FILE"), filepath.Join(home, "credentials")),
	} {
		text, _ := os.ReadFile(workdir.Dir{Root: dir}.Path(path)) // the SDKs pass over a missing file too
		p.read(string(text))
	}
	return p
}

func (p *defaultProfile) read(text string) {
	var section, table string
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		indented, line := line[0] == ' ' || line[0] == '\t', strings.TrimRight(line, " \t\r\n")
		if name, opens := strings.CutPrefix(strings.TrimSpace(line), "["); opens {
			name, _, _ = strings.Cut(name, "]")
			section, table = strings.Join(strings.Fields(name), " "), ""
		}
		key, value, assigns := strings.Cut(line, "=")
		key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
		switch {
		case strings.HasPrefix(section, "services "):
			p.services += line + "\n"
		case !assigns || section != "default" && section != "profile default":
		case indented && table != "":
			p.values[table] += "\n" + line
		case !slices.Contains(plainSettings, key):
			table = ""
		case key == "s3": // the one plain setting that is a table
			p.values[key], table = "", key
		default:
			value, _, _ = strings.Cut(value, " #")
			p.values[key], table = strings.TrimSpace(value), ""
		}
	}
}

// config returns the text of a config file.
func (p defaultProfile) config() []byte {
	text := []byte("[default]\n")
	for _, key := range slices.Sorted(maps.Keys(p.values)) {
		text = fmt.Appendf(text, "%s = %s\n", key, p.values[key])
	}
	return append(text, p.services...)
}

var (
	mentionsProfile = lazy.Regexp(`(?i)profile|shared_c|terraform_remote_state`)
	// profileArgument matches in HCL and in JSON, where a backend's record has null for what is not set.
	profileArgument = lazy.Regexp(`\b((aws_)?profile|shared_(config|credentials)_files?)"?\s*[=:]\s*([^n\s]|n[^u])`)
	profileOption   = lazy.Regexp(`--profile\b|\bAWS_(DEFAULT_)?PROFILE\b`)
)

// ProfileUser names a part of a configuration that asks for a profile or for shared
// files of its own, or returns "". backend is the backend's settings as JSON.
func ProfileUser(sources workdir.Sources, backend string) string {
	if profileArgument().MatchString(backend) {
		return "the backend"
	}
	for _, module := range slices.Sorted(maps.Keys(sources)) {
		for _, name := range slices.Sorted(maps.Keys(sources[module])) {
			if text := sources[module][name]; !mentionsProfile().Match(text) || !asksForProfile(name, text) {
				continue
			}
			if module != "" {
				name += " of module " + module
			}
			return name
		}
	}
	return ""
}

func asksForProfile(name string, text []byte) bool {
	file, diags := hclsyntax.ParseConfig(text, name, hcl.InitialPos)
	if diags.HasErrors() { // it is JSON, which has no comments
		return profileArgument().Match(text) || profileOption().Match(text)
	}
	code := slices.Clone(text)
	tokens, _ := hclsyntax.LexConfig(text, name, hcl.InitialPos) // it has just been parsed
	for _, token := range tokens {
		if token.Type == hclsyntax.TokenComment {
			clear(token.Range.SliceBytes(code))
		}
	}
	return slices.ContainsFunc(file.Body.(*hclsyntax.Body).Blocks, func(b *hclsyntax.Block) bool {
		// In any other block, an argument called "profile" means something else.
		signsIn := b.Type == "provider" || b.Type == "terraform" || slices.Contains(b.Labels, "terraform_remote_state")
		block := b.Range().SliceBytes(code)
		// A remote state's settings that are written elsewhere may name one too.
		if config := b.Body.Attributes["config"]; signsIn && config != nil && bytes.Contains(block, []byte(`"s3"`)) {
			if _, inPlace := config.Expr.(*hclsyntax.ObjectConsExpr); !inPlace {
				return true
			}
		}
		return signsIn && profileArgument().Match(block) || b.Type != "variable" && profileOption().Match(block)
	})
}
