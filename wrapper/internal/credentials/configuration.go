package credentials

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"tfmend/internal/lazy"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/trace"
)

// Configuration is what a Terraform configuration does with AWS credentials, as far as its text
// shows. Nothing is evaluated: a provisioner counts even if its resource has count = 0.
type Configuration struct {
	// AWS is set if it uses AWS at all.
	AWS bool
	// Each of these names the first file that does such a thing, or is "".
	profile    string // asks for a profile, or for shared files of its own
	program    string // runs a program, or reads a kubeconfig that may
	ownKeys    string // gives keys in an argument
	ownService string // talks to its own STS or to none, as with LocalStack or MinIO
	// region is the first that a provider or the backend gives as a constant, and fips is use_fips_endpoint.
	region string
	fips   bool

	// kubectl is the first file that uses that provider, which reads a kubeconfig if it has no block.
	kubectl         string
	hasKubectlBlock bool

	sources config.Sources
}

// isSet ends a pattern for an argument, in HCL or in JSON. A backend's record has null for what is not set.
const isSet = `"?\s*[=:]\s*([^n\s]|n[^u])`

var (
	mentionsAWS = lazy.Regexp(`\baws(cc)?[_"\s]|"s3"`)
	// worthParsing matches every file in which the patterns below could find something.
	worthParsing = lazy.Regexp(
		`provider|backend|remote_state|(?i:profile)|local[-_](exec|command)|external|shell_|sops_|kubectl_`)

	profileArgument = lazy.Regexp(`\b((aws_)?profile|shared_(config|credentials)_files?)` + isSet)
	profileOption   = lazy.Regexp(`--profile\b|\bAWS_(DEFAULT_)?PROFILE\b`)
	keyArgument     = lazy.Regexp(`\baccess_key` + isSet)
	stsArgument     = lazy.Regexp(`\bsts(_endpoint)?` + isSet)
	skipsSTS        = lazy.Regexp(`\bskip_credentials_validation"?\s*[=:]\s*"?true`)
	usesFIPS        = lazy.Regexp(`\buse_fips_endpoint"?\s*[=:]\s*"?true`)
	regionArgument  = lazy.Regexp(`\bregion"?\s*[=:]\s*"([a-z]+(?:-[a-z]+)+-\d+)"`)

	// The sops provider runs nothing, but its encrypted files may name a profile.
	programTypes   = lazy.Regexp(`^((toolbox_)?external|local_command|shell_\w+|sops_\w+)$`)
	programInJSON  = lazy.Regexp(`"((toolbox_)?external|local_command|shell_\w+|sops_\w+)"\s*:`)
	localExec      = lazy.Regexp(`\blocal-exec\b`)
	execBlock      = lazy.Regexp(`\bexec"?\s*[{=:]`)
	awsCommand     = lazy.Regexp(`\bcommand"?\s*[=:]\s*"aws"`)
	computedInput  = lazy.Regexp(`\b(args|env)"?\s*[=:]\s*[^\[{\s]`)
	kubeconfigPath = lazy.Regexp(`config_paths?` + isSet)
	noKubeconfig   = lazy.Regexp(`\bload_config_file"?\s*[=:]\s*"?false`)
)

// Examine reads a configuration. backend is the backend's settings as JSON, or "".
func Examine(sources config.Sources, backend string) Configuration {
	c := Configuration{sources: sources}
	c.readSignIn("the backend", []byte(backend), true)
	for _, module := range slices.Sorted(maps.Keys(sources)) {
		for _, name := range slices.Sorted(maps.Keys(sources[module])) {
			text := sources[module][name]
			if module != "" {
				name += " of module " + module
			}
			c.AWS = c.AWS || mentionsAWS().Match(text)
			if worthParsing().Match(text) {
				c.readFile(name, text)
			}
		}
	}
	note(&c.program, c.kubectl, !c.hasKubectlBlock)
	return c
}

// Unreadable stands for a configuration that cannot be read, and so may do anything.
func Unreadable() Configuration {
	const name = "the configuration, which cannot be read, perhaps"
	return Configuration{AWS: true, profile: name, ownService: name}
}

// note sets a field to a file's name, if the file is the first of which something is true.
func note(field *string, name string, found bool) {
	if found {
		*field = cmp.Or(*field, name)
	}
}

func (c *Configuration) readFile(name string, text []byte) {
	file, diags := hclsyntax.ParseConfig(text, name, hcl.InitialPos)
	if diags.HasErrors() { // it is JSON, which has no comments, and is read as one block
		c.readSignIn(name, text, true)
		note(&c.profile, name, profileOption().Match(text))
		note(&c.program, name, localExec().Match(text) || programInJSON().Match(text) ||
			providerRunsProgram(text, bytes.Contains(text, []byte(`"kubectl"`))))
		return
	}
	code := slices.Clone(text)
	tokens, _ := hclsyntax.LexConfig(text, name, hcl.InitialPos) // it has just been parsed
	for _, token := range tokens {
		if token.Type == hclsyntax.TokenComment {
			clear(token.Range.SliceBytes(code))
		}
	}
	for _, b := range file.Body.(*hclsyntax.Body).Blocks {
		if b.Type == "variable" {
			continue // its description may say anything
		}
		block := b.Range().SliceBytes(code)
		note(&c.profile, name, profileOption().Match(block))
		note(&c.program, name, localExec().Match(block) || isProgram(b) || slices.ContainsFunc(b.Body.Blocks, isProgram))
		note(&c.kubectl, name, len(b.Labels) == 2 && strings.HasPrefix(b.Labels[0], "kubectl_"))
		switch {
		case b.Type == "provider":
			c.hasKubectlBlock = c.hasKubectlBlock || slices.Contains(b.Labels, "kubectl")
			note(&c.program, name, providerRunsProgram(block, slices.Contains(b.Labels, "kubectl")))
			note(&c.profile, name, profileArgument().Match(block))
			if mentionsAWS().Match(block) {
				c.readSignIn(name, block, bytes.Contains(block, []byte("endpoints")))
			}
		case b.Type == "terraform":
			c.readSignIn(name, block, true)
		case slices.Contains(b.Labels, "terraform_remote_state"):
			c.readSignIn(name, block, true)
			// Settings that are written elsewhere may name a profile too.
			if conf := b.Body.Attributes["config"]; conf != nil && bytes.Contains(block, []byte(`"s3"`)) {
				_, inPlace := conf.Expr.(*hclsyntax.ObjectConsExpr)
				note(&c.profile, name, !inPlace)
			}
		}
	}
}

// readSignIn reads a block that signs in to AWS. In any other, an argument called "profile" means
// something else. mayBeElsewhere is set if the block may be for a service that only imitates AWS.
func (c *Configuration) readSignIn(name string, block []byte, mayBeElsewhere bool) {
	note(&c.profile, name, profileArgument().Match(block))
	note(&c.ownKeys, name, keyArgument().Match(block))
	note(&c.ownService, name, stsArgument().Match(block) || mayBeElsewhere && skipsSTS().Match(block))
	c.fips = c.fips || usesFIPS().Match(block)
	if m := regionArgument().FindSubmatch(block); m != nil {
		c.region = cmp.Or(c.region, string(m[1]))
	}
}

func isProgram(b *hclsyntax.Block) bool {
	return len(b.Labels) == 2 && programTypes().MatchString(b.Labels[0])
}

// providerRunsProgram reports whether a provider block has an exec plugin other than the AWS CLI,
// which takes keys from a server as the provider does, or reads a kubeconfig that may have one.
// The CLI counts too if its arguments are written elsewhere, where they may name a profile.
func providerRunsProgram(block []byte, loadsKubeconfig bool) bool {
	plugins := len(execBlock().FindAll(block, -1))
	return plugins > len(awsCommand().FindAll(block, -1)) || plugins > 0 && computedInput().Match(block) ||
		kubeconfigPath().Match(block) || loadsKubeconfig && !noKubeconfig().Match(block)
}

// TokenFileReaders lists the providers that read a credential with file(). Terraform reads such a
// file only once, and may refuse an apply in which it differs from the plan's.
func (c Configuration) TokenFileReaders() (providers []string) {
	conf, err := trace.Load(c.sources)
	if err != nil {
		return nil // Terraform reports it
	}
	for _, p := range conf.Providers() {
		if len(trace.ProviderReads(conf, Named, p).Files) > 0 {
			providers = append(providers, p.String())
		}
	}
	return providers
}
