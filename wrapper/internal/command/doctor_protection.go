package command

import (
	"cmp"
	"slices"
	"strings"

	"tfmend/internal/addr"
	"tfmend/rules"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/relay"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/trace"
)

// protection says what happens if the credential of the backend, or of one provider, expires during an apply.
type protection struct {
	Name       string `json:"name"`
	Credential string `json:"credential"`
	OnExpiry   string `json:"on_expiry"`
	// Why is the reason for that, and Improve the one change that would help most. Either may be empty.
	Why     string `json:"why"`
	Improve string `json:"improve"`
}

// The values of OnExpiry.
const (
	neverExpires = "does-not-expire"
	prevented    = "prevented"
	retried      = "retried"
	notCovered   = "not-covered"
)

const setCommand = "set TFMEND_REFRESH_COMMAND"

func (p protection) String() string {
	line := p.Name + ": " + p.Credential
	if p.OnExpiry != neverExpires {
		line += "; an expiry is " + strings.ReplaceAll(p.OnExpiry, "-", " ")
	}
	if p.Why != "" {
		line += " (" + p.Why + ")"
	}
	if p.Improve != "" {
		line += ". To improve: " + p.Improve
	}
	return line
}

// defences are the settings that decide how well a credential is covered.
type defences struct {
	Setup
	rules  rules.Set
	hosted bool
	config *trace.Config
	// noKeepAlive is the reason why AWS keys would not be kept alive, or nil.
	noKeepAlive error
}

// protections judges the backend and each provider. It runs nothing, and reads only files and the
// environment. With an error, it has judged as much of the configuration as it could read.
func protections(s Setup, set rules.Set, b backend) (all []protection, _ error) {
	sources, unread := s.Dir.Sources()
	config, unparsed := trace.Load(sources)
	d := defences{
		Setup: s, rules: set, hosted: state.Location{Backend: b.name}.Hosted(), config: config,
		noKeepAlive: s.Refresher.WhyNoKeepAlive(s.Env, credentials.Examine(sources, b.recorded)),
	}
	awsKeys := sourceInEnv("aws", s.Env)
	add := func(name string, source credentialSource, provider addr.Provider) {
		p := d.cover(source, provider)
		p.Name, p.Credential = name, source.text
		all = append(all, p)
		awsKeys.awsSession = awsKeys.awsSession && !source.awsSession
	}
	add("backend."+b.name, b.source(s.Env), addr.Provider{})
	for _, p := range config.ProvidersInUse() {
		if p.Type != "terraform" {
			add(p.String(), sourceOfProvider(p, config, s.Env), p)
		}
	}
	// An exec plugin, a provisioner or a module that init has yet to fetch may be what uses them.
	if awsKeys.awsSession {
		add("anything else that uses AWS", awsKeys, addr.Provider{})
	}
	return all, cmp.Or(unread, unparsed)
}

// cover tries the defences in the order in which a run does. provider is the zero value for a backend.
func (d defences) cover(source credentialSource, provider addr.Provider) protection {
	hasCommand := d.Refresher.Command != ""
	switch {
	case d.hosted:
		return protection{OnExpiry: notCovered, Why: "tfmend does not retry runs on this backend"}
	case source.renewal == notNeeded:
		return protection{OnExpiry: neverExpires}
	case source.renewal == byItself:
		return protection{OnExpiry: prevented, Why: "it fetches its own tokens"}
	case source.renewal == byHand:
		return protection{
			OnExpiry: notCovered, Why: "nothing can change that value during a run",
			Improve: "if it can expire, pass it in the environment and " + setCommand,
		}
	case d.Observe:
		return protection{OnExpiry: notCovered, Why: "tfmend only observes", Improve: "unset TFMEND_OBSERVE"}
	case source.renewal == byCommand && !hasCommand:
		return protection{OnExpiry: notCovered, Why: "nothing renews it", Improve: setCommand}
	}

	p := protection{OnExpiry: retried}
	wantsKeepAlive := d.rules.On(rules.CredentialExpiry) || d.Refresher.Every > 0 && !slices.Contains(d.rules.Skip, "all")
	switch {
	case source.awsSession && d.noKeepAlive == nil && wantsKeepAlive:
		return protection{OnExpiry: prevented, Why: "tfmend keeps the keys alive"}
	case source.awsSession && d.Refresher.Off:
		p.Why, p.Improve = "keep-alive is off", "unset TFMEND_REFRESH_EVERY"
	case source.awsSession && d.noKeepAlive != nil:
		p.Why, p.Improve, _ = strings.Cut("no keep-alive: "+d.noKeepAlive.Error(), "; ")
	case source.renewal == unknownRenewal && !hasCommand:
		p.Why, p.Improve = "which helps only if a new Terraform gets a new credential", setCommand
	case source.renewal == unknownRenewal || !relay.Handles(provider.Type):
	case !d.rules.On(rules.TokenRelay):
		p.Why, p.Improve = "the token relay is off", "stop skipping "+rules.TokenRelay
	default:
		if err := relay.Check(provider, d.config, d.Dir, d.Env); err != nil {
			p.Why = "no token relay: " + err.Error()
		} else {
			p.OnExpiry, p.Why = prevented, "the token relay renews it"
		}
	}
	if source.renewal == byRewriting && !hasCommand {
		p.Improve = cmp.Or(p.Improve, setCommand+", unless something else rewrites the file")
	}
	switch {
	case p.OnExpiry == prevented:
	case !d.rules.On(rules.CredentialExpiry):
		p.OnExpiry, p.Improve = notCovered, "stop skipping "+rules.CredentialExpiry
	case d.Env.Get("TFMEND_RETRIES") == "0":
		p.OnExpiry, p.Improve = notCovered, "unset TFMEND_RETRIES"
	}
	return p
}
