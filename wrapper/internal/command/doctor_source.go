package command

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"tfmend/internal/addr"
	"tfmend/internal/lazy"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/trace"
)

// A credentialSource is where a provider or the backend gets its credential. It is judged by
// the names of arguments and variables alone, so its text can hold no secret.
type credentialSource struct {
	text    string
	renewal renewal
	// awsSession is set for temporary AWS keys in the environment.
	awsSession bool
}

// renewal is what it takes to get a new credential from a source.
type renewal int

const (
	// notNeeded is for no credential, or a long-lived one.
	notNeeded renewal = iota
	// byItself is for a client that fetches its own tokens as it runs.
	byItself
	// byRereading is for a data source or an ephemeral resource, which a new Terraform reads again.
	byRereading
	// byRewriting is for a file, which the refresh command or something else must rewrite.
	byRewriting
	// byCommand is for a variable, which only the refresh command can change.
	byCommand
	// byHand is for a value that is fixed in the configuration, or by init.
	byHand
	// unknownRenewal is for a login that the client finds for itself, which may or may not outlive a token.
	unknownRenewal
)

var (
	longLivedName = lazy.Regexp(`(?i)(access|secret)_key|client_(cert|key)|username`)
	// A client trades these for tokens as often as it needs.
	exchangedName = lazy.Regexp(`(?i)client_secret|oidc_request_token|container_credentials`)
	// These name a file of the client's own, which may hold any kind of login.
	loginFileName = lazy.Regexp(`(?i)(^|_)(profile|config_paths?|credentials|files?|file_path)$`)
	// These only come with another variable, which is the one to judge.
	companionName = lazy.Regexp(`_EXPIRATION$`, `^AWS_CONTAINER_AUTHORIZATION_`)
)

// variablePrefixes has the providers and backends whose variables do not begin with their own name.
var variablePrefixes = map[string]string{
	"s3": "AWS_", "awscc": "AWS_", "gcs": "GOOGLE_", "google-beta": "GOOGLE_", "http": "TF_HTTP_", "pg": "PG",
	"azurerm": "ARM_", "azuread": "ARM_", "azapi": "ARM_", "kubernetes": "KUBE_", "helm": "KUBE_", "kubectl": "KUBE_",
}

// isSignIn reports whether an argument or a variable bears on how its client signs in.
func isSignIn(path ...string) bool {
	return len(path) > 0 && !companionName().MatchString(path[0]) &&
		(credentials.Named(path...) || slices.Contains(path, "exec") || loginFileName().MatchString(path[len(path)-1]))
}

// sourceAmong judges the arguments or variables that a client is given. A token beats all else, as it does in the
// clients. It returns the name that decides, or "" if there is none. byCommand stands for any value that may expire.
func sourceAmong(names []string) (string, renewal) {
	kindOf := func(name string) renewal {
		switch {
		case name == "exec" || exchangedName().MatchString(name):
			return byItself
		case loginFileName().MatchString(name):
			return unknownRenewal
		case longLivedName().MatchString(name):
			return notNeeded
		}
		return byCommand
	}
	slices.Sort(names)
	for _, kind := range []renewal{byCommand, byItself, notNeeded, unknownRenewal} {
		if i := slices.IndexFunc(names, func(name string) bool { return kindOf(name) == kind }); i >= 0 {
			return names[i], kind
		}
	}
	return "", unknownRenewal
}

// sourceInEnv is the source of a client whose own settings give no credential.
func sourceInEnv(client string, env config.Env) credentialSource {
	var names []string
	for name, value := range env.Only(cmp.Or(variablePrefixes[client], strings.ToUpper(client)+"_")).Map() {
		if value != "" && isSignIn(name) {
			names = append(names, name)
		}
	}
	switch name, kind := sourceAmong(names); {
	case name == "":
		return credentialSource{text: "a login that it finds for itself", renewal: kind}
	case slices.Contains(names, "AWS_SESSION_TOKEN"):
		return credentialSource{"temporary AWS keys in the environment", byCommand, true}
	default:
		return credentialSource{text: name, renewal: kind}
	}
}

func sourceOfProvider(p addr.Provider, conf *trace.Config, env config.Env) credentialSource {
	if rules.WorksLocally(p.Type) || p.Type == "external" || p.Type == "http" {
		return credentialSource{text: "no credential"}
	}
	// An argument goes by its own name, and all that is in an exec block by that. Helm's registry logins are not the cluster's.
	nameOf := func(path []string) string {
		switch {
		case !isSignIn(path...) || strings.HasPrefix(path[0], "registr"):
			return ""
		case slices.Contains(path, "exec"):
			return "exec"
		}
		return path[len(path)-1]
	}
	var names []string
	trace.ProviderReads(conf, func(path ...string) bool {
		if name := nameOf(path); name != "" {
			names = append(names, name)
		}
		return false
	}, p)
	name, kind := sourceAmong(names)
	if name == "" {
		return sourceInEnv(p.Type, env)
	} else if kind != byCommand {
		return credentialSource{text: "`" + name + "` in its block", renewal: kind}
	}

	reads := trace.ProviderReads(conf, func(path ...string) bool { return nameOf(path) == name }, p)
	from := func(text string, kind renewal) credentialSource {
		return credentialSource{text: "`" + name + "` from " + text, renewal: kind}
	}
	switch {
	case len(reads.Data) > 0:
		return from(reads.Data[0].Of.Names()[0], byRereading)
	case len(reads.Volatile) > 0:
		return from(reads.Volatile[0], byRereading)
	case len(reads.Files) > 0:
		return from("a file", byRewriting)
	case len(reads.Variables) > 0:
		return from("var."+reads.Variables[0], byCommand)
	}
	return from("a value in the configuration", byHand)
}

// A backend has its type as its name.
type backend struct {
	name string
	// declared names the arguments in the configuration. Once init has run, recorded holds
	// them instead, as JSON, with what -backend-config added.
	declared []string
	recorded string
}

func (b backend) source(env config.Env) credentialSource {
	if b.name == "local" {
		return credentialSource{text: "no credential"}
	}
	arguments := slices.Clone(b.declared)
	for name, value := range gjson.Parse(b.recorded).Map() {
		if value.String() != "" && value.String() != "[]" {
			arguments = append(arguments, name)
		}
	}
	name, kind := sourceAmong(slices.DeleteFunc(arguments, func(name string) bool { return !isSignIn(name) }))
	if name == "" {
		return sourceInEnv(b.name, env)
	} else if kind == byCommand {
		kind = byHand
	}
	return credentialSource{text: "`" + name + "` in its settings", renewal: kind}
}
