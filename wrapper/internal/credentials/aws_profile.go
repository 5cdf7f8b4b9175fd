package credentials

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"

	"tfmend/internal/lazy"
	"tfmend/wrapper/internal/config"
)

// AWS's SDKs rank keys in the environment first, a profile next, and a server of
// keys last. Moving keys from the environment to a server would therefore let a
// profile take over. So keys are served only if nothing asks for a profile, and
// Terraform is shown no profile that could sign in.

const (
	awsConfigFile      = "AWS_CONFIG_FILE"
	awsCredentialsFile = "AWS_SHARED_CREDENTIALS_FILE"
	// hidden is the prefix under which those two keep the user's own files while keys are served.
	// A nested tfmend knows a tfmend's server by them, and gives them back to its refresh command.
	hidden = "_TFMEND_"
)

// otherSources are the variables that choose credentials which outrank a server.
var otherSources = []string{"AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE"}

// sharedFiles are the paths of AWS's config and credentials files.
type sharedFiles struct{ config, credentials string }

// sharedFilesIn returns the files that an environment names. dir is where Terraform runs.
func sharedFilesIn(env config.Env, dir string) sharedFiles {
	home, root := filepath.Join(cmp.Or(env.Get("HOME"), env.Get("USERPROFILE")), ".aws"), config.Dir{Root: dir}
	return sharedFiles{
		root.Path(cmp.Or(env.Get(awsConfigFile), filepath.Join(home, "config"))),
		root.Path(cmp.Or(env.Get(awsCredentialsFile), filepath.Join(home, "credentials"))),
	}
}

func (f sharedFiles) variables(prefix string) []string {
	return []string{prefix + awsConfigFile + "=" + f.config, prefix + awsCredentialsFile + "=" + f.credentials}
}

// withOwnFiles gives an environment back the files that an outer tfmend hid.
func withOwnFiles(env config.Env) config.Env {
	for _, name := range []string{awsConfigFile, awsCredentialsFile} {
		if own := env.Get(hidden + name); own != "" {
			env = env.With(name + "=" + own)
		}
	}
	return env
}

// errSharedFiles stands for the SDK's errors, which may quote a line with a secret.
var errSharedFiles = errors.New("the AWS SDK cannot load its settings from the environment and the shared files")

// profile reads one profile. One that does not exist is empty.
func (f sharedFiles) profile(name string) (awsconfig.SharedConfig, error) {
	p, err := awsconfig.LoadSharedConfigProfile(context.Background(), name, func(o *awsconfig.LoadSharedConfigOptions) {
		o.ConfigFiles, o.CredentialsFiles = []string{f.config}, []string{f.credentials}
	})
	if missing, _ := errors.AsType[awsconfig.SharedConfigProfileNotExistError](err); err != nil && missing.Profile != name {
		return p, errSharedFiles
	}
	return p, nil
}

// signIn is the way in which the AWS provider signs in, as far as that can be read without running a program.
type signIn struct {
	// keys come from the environment, or from the credentials file.
	keys awsKeys
	// account is known for a role or an SSO profile.
	account string
	// ambient is set for the machine's or the container's credentials, which no refresh command changes.
	ambient bool
}

// signInOf follows the order of AWS's SDKs. dir is where Terraform runs.
func signInOf(env config.Env, dir string) signIn {
	if keys, found := keysIn(env); found {
		return signIn{keys: keys}
	}
	accountOf := func(role string) signIn {
		parsed, _ := arn.Parse(role) // an error leaves it empty
		return signIn{account: parsed.AccountID}
	}
	if env.Get("AWS_WEB_IDENTITY_TOKEN_FILE") != "" {
		return accountOf(env.Get("AWS_ROLE_ARN"))
	}
	switch p, err := sharedFilesIn(env, dir).profile(
		cmp.Or(env.Get("AWS_PROFILE"), env.Get("AWS_DEFAULT_PROFILE"), "default")); {
	case err != nil:
		return signIn{}
	case p.RoleARN != "":
		return accountOf(p.RoleARN)
	case p.Credentials.HasKeys():
		k := p.Credentials
		return signIn{keys: awsKeys{ID: k.AccessKeyID, Secret: k.SecretAccessKey, Token: k.SessionToken}}
	default:
		return signIn{account: p.SSOAccountID, ambient: p.SSOAccountID+p.CredentialProcess+p.LoginSession == ""}
	}
}

// hideProfiles writes shared files in which no profile can sign in, and returns the variables that name them.
func hideProfiles(env config.Env, dir string, write func(string, []byte) (string, error)) ([]string, error) {
	var shown sharedFiles
	settings, err := sharedFilesIn(env, dir).settingsOnly()
	if err == nil {
		shown.config, err = write("aws-config", settings)
	}
	if err == nil {
		shown.credentials, err = write("aws-credentials", nil)
	}
	return append(shown.variables(""), sharedFilesIn(withOwnFiles(env), dir).variables(hidden)...), err
}

// These find the default profile's settings for the AWS CLI alone, which the SDK does not read.
// A provisioner's script may depend on them.
var (
	defaultSection = lazy.Regexp(`(?m)^\[\s*(profile\s+)?default\s*\].*(\n([^\[\n].*)?)*`)
	cliSetting     = lazy.Regexp(`(?m)^((output|cli_pager|cli_binary_format)[ \t]*=.*|s3[ \t]*=\s*?(\n[ \t]+\S.*)+)`)
)

// settingsOnly returns a config file with those settings of the default profile that have no say in who it signs in as.
func (f sharedFiles) settingsOnly() ([]byte, error) {
	p, err := f.profile("default")
	if err != nil {
		return nil, err
	}
	text := []byte("[default]\n")
	set := func(name string, value any, given bool) {
		if given {
			text = fmt.Appendf(text, "%s = %v\n", name, value)
		}
	}
	set("region", p.Region, p.Region != "")
	set("ca_bundle", p.CustomCABundle, p.CustomCABundle != "")
	set("endpoint_url", p.BaseEndpoint, p.BaseEndpoint != "")
	set("ignore_configured_endpoint_urls", true, aws.ToBool(p.IgnoreConfiguredEndpoints))
	set("use_fips_endpoint", true, p.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled)
	set("use_dualstack_endpoint", true, p.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled)
	set("retry_mode", p.RetryMode, p.RetryMode != "")
	set("max_attempts", p.RetryMaxAttempts, p.RetryMaxAttempts != 0)
	set("defaults_mode", p.DefaultsMode, p.DefaultsMode != "")
	set("s3_use_arn_region", aws.ToBool(p.S3UseARNRegion), p.S3UseARNRegion != nil)
	set("request_checksum_calculation", "when_required",
		p.RequestChecksumCalculation == aws.RequestChecksumCalculationWhenRequired)
	set("response_checksum_validation", "when_required",
		p.ResponseChecksumValidation == aws.ResponseChecksumValidationWhenRequired)
	own, _ := os.ReadFile(f.config) // the SDK passes over a missing file too
	for _, line := range cliSetting().FindAll(defaultSection().Find(own), -1) {
		text = fmt.Appendf(text, "%s\n", line)
	}
	if services := p.Services.ServiceValues; len(services) > 0 {
		text = append(text, "services = own\n[services own]\n"...)
		for _, name := range slices.Sorted(maps.Keys(services)) {
			text = fmt.Appendf(text, "%s =\n  endpoint_url = %s\n", name, services[name]["endpoint_url"])
		}
	}
	return text, nil
}
