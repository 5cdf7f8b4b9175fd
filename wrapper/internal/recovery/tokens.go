package recovery

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"tfmend/internal/addr"
	"tfmend/rules"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/trace"
)

// kubeToken is where the Kubernetes providers look when their block gives no token.
const kubeToken = "KUBE_TOKEN"

// tokenSources are the places from which the apply of a saved plan takes its tokens.
type tokenSources struct {
	// state is the plan's, with the data sources as the plan read them.
	state     *rules.State
	variables map[string]json.RawMessage
	env       cmdline.Env
}

// token is a JWT or an EKS token.
type token struct {
	// name says where it is, as in "var.token".
	name    string
	expires time.Time
	// rereadable is set if it comes from a data source, which may give a new one with no refresh command.
	rereadable bool
}

// deadToken is a token that has run out, behind a provider with work to do.
type deadToken struct {
	token
	provider addr.Provider
	// work has the addresses that the provider is to change or read.
	work []string
}

// anyDead reports whether any of the sources holds a dead token, whatever it is for.
// It spares a healthy run the reading of the plan's changes and configuration.
func (s tokenSources) anyDead(now time.Time) bool {
	var dead func(value gjson.Result) bool
	dead = func(value gjson.Result) (found bool) {
		if value.Type == gjson.String {
			expires, isToken := credentials.TokenExpiry(value.Str)
			return isToken && !now.Before(expires)
		}
		if value.Type == gjson.JSON && credentials.MayHoldToken(value.Raw) {
			value.ForEach(func(_, inner gjson.Result) bool { found = dead(inner); return !found })
		}
		return found
	}
	for _, value := range s.variables {
		if dead(gjson.ParseBytes(value)) {
			return true
		}
	}
	return dead(gjson.Result{Type: gjson.String, Str: s.env.Get(kubeToken)}) ||
		slices.ContainsFunc(s.state.DataSources(), func(o *rules.Object) bool { return dead(o.Attribute("")) })
}

// dead returns a token for each provider that has work among the changes, and whose tokens have all run out.
func (s tokenSources) dead(config *trace.Config, changes []planfile.Change, now time.Time) (dead []deadToken) {
	var providers []addr.Provider
	work := map[addr.Provider][]string{}
	for _, c := range changes {
		if p, _, ok := addr.ParseProvider(c.Provider); ok && c.Action != planfile.NoOp && c.Action != planfile.Forget {
			if work[p] = append(work[p], c.Address); len(work[p]) == 1 {
				providers = append(providers, p)
			}
		}
	}
	for _, p := range providers {
		// An argument may choose between tokens, so if any of them is live, the provider may be using that one.
		tokens := s.behind(config, p)
		if len(tokens) > 0 && !slices.ContainsFunc(tokens, func(t token) bool { return now.Before(t.expires) }) {
			dead = append(dead, deadToken{tokens[0], p, work[p]})
		}
	}
	return dead
}

// behind returns the tokens that a provider's credential arguments read. It returns
// none if the provider has another credential, whose age cannot be told and which may be the one in use.
func (s tokenSources) behind(config *trace.Config, p addr.Provider) (tokens []token) {
	ageless := false
	add := func(name, text string, rereadable bool) {
		if expires, isToken := credentials.TokenExpiry(text); isToken {
			tokens = append(tokens, token{name, expires, rereadable})
		} else if text != "" {
			ageless = true
		}
	}
	signsIn := false
	reads := config.ProviderReads(func(path ...string) bool {
		signsIn, ageless = signsIn || credentials.Named(path...), ageless || slices.Contains(path, "exec")
		return credentials.Named(path...)
	}, p)
	for _, part := range partsOf(s.state, reads.Data) {
		add(part.source.Address(), plainPart(part.source.Attribute(""), part.path).Str, true)
	}
	for _, name := range reads.Variables {
		add("var."+name, gjson.ParseBytes(s.variables[name]).Str, false)
	}
	if !signsIn && (p.Type == "kubernetes" || p.Type == "helm") {
		add(kubeToken, s.env.Get(kubeToken), false)
	}
	if ageless || len(reads.Files)+len(reads.Fleeting) > 0 {
		return nil
	}
	return tokens
}

// hidden reports whether the provider would take the refusal of its token for "gone".
func (d deadToken) hidden() bool {
	return slices.ContainsFunc(d.work, func(address string) bool { return rules.TypeOf(addr.Type(address)).GoneOn401 })
}
