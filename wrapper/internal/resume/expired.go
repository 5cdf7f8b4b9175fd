package resume

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"tfmend/internal/addr"
	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/trace"
)

// Expired holds the tokens of a saved plan that have run out before its apply.
type Expired struct {
	Tokens []ExpiredToken

	sources tokenSources
	// still returns those that have run out once the sources are renewed.
	still func(tokenSources) []ExpiredToken
}

// FindExpired finds the tokens that have run out behind the providers of a plan, but for
// those that renew their own and would report a refusal. In a plan that it cannot read, it finds none.
func FindExpired(
	file *planfile.File, before *tfstate.State, env config.Env, renewsItself func(*trace.Config, addr.Provider) bool,
) Expired {
	if file == nil || before == nil {
		return Expired{}
	}
	sources := tokenSources{state: before, env: env}
	sources.variables, _ = file.Variables()
	if !sources.anyDead(time.Now()) {
		return Expired{}
	}
	plan, err := file.Plan()
	if err != nil {
		return Expired{}
	}
	text, _ := file.Sources()
	conf, err := trace.Load(text)
	if err != nil {
		return Expired{}
	}
	// A data source that the apply reads again gives a new token by itself.
	sources.state = before.Clone()
	for _, c := range plan.Changes {
		if old := sources.state.Find(c.Address); c.Action == planfile.Read && old != nil {
			sources.state.Remove(old)
		}
	}
	still := func(s tokenSources) []ExpiredToken {
		return slices.DeleteFunc(s.dead(conf, plan.Changes, time.Now()), func(t ExpiredToken) bool {
			return !t.Hidden() && renewsItself(conf, t.Provider)
		})
	}
	return Expired{still(sources), sources, still}
}

// Renew is [Prepare] for a saved plan whose apply has not begun. The remainder is all
// of the plan, with its tokens renewed. stored is the state in the backend.
func Renew(job Job, plan Plan, stored *tfstate.State, expired Expired) (*Remainder, error) {
	r, err := job.begin(plan, Progress{Stored: stored})
	if err != nil {
		return nil, err
	}
	now := tokenSources{expired.sources.state, maps.Clone(expired.sources.variables), r.Terraform.Env}
	maps.Copy(now.variables, r.inputs.Renewed)
	for _, t := range expired.still(now) {
		if !t.rereadable {
			return nil, t.notRenewed(r.Renewed)
		}
	}
	c, err := r.cutSaved()
	if err != nil {
		return nil, err
	}
	now.state = c.base
	for _, t := range expired.still(now) {
		if slices.ContainsFunc(expired.Tokens, func(was ExpiredToken) bool { return was.Provider == t.Provider }) {
			return nil, t.notRenewed(r.Renewed)
		}
	}
	return r.write(c)
}

func (t token) notRenewed(hasCommand bool) error {
	if hasCommand {
		return fmt.Errorf("%s still gives a token that has run out, after TFMEND_REFRESH_COMMAND", t.Name)
	}
	return fmt.Errorf("%s still gives a token that has run out; "+
		"set TFMEND_REFRESH_COMMAND to a command that renews it", t.Name)
}

// kubeToken is where the Kubernetes providers look when their block gives no token.
const kubeToken = "KUBE_TOKEN"

// tokenSources are where the apply of a saved plan takes its tokens from.
type tokenSources struct {
	// state is the plan's, with the data sources as the plan read them.
	state     *tfstate.State
	variables map[string]json.RawMessage
	env       config.Env
}

// token is a JWT or an EKS token.
type token struct {
	// Name says where it is, as in "var.token".
	Name    string
	Expires time.Time
	// rereadable is set if it comes from a data source, which may give a new one with no refresh command.
	rereadable bool
}

// ExpiredToken is a token that has run out, behind a provider with work to do.
type ExpiredToken struct {
	token
	Provider addr.Provider
	// Work has the addresses that the provider is to change or read.
	Work []string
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
		slices.ContainsFunc(s.state.DataSources(), func(o *tfstate.Object) bool { return dead(o.Attribute("")) })
}

// dead returns a token for each provider that has work among the changes, and whose tokens have all run out.
func (s tokenSources) dead(conf *trace.Config, changes []planfile.Change, now time.Time) (dead []ExpiredToken) {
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
		tokens := s.behind(conf, p)
		if len(tokens) > 0 && !slices.ContainsFunc(tokens, func(t token) bool { return now.Before(t.Expires) }) {
			dead = append(dead, ExpiredToken{tokens[0], p, work[p]})
		}
	}
	return dead
}

// behind returns the tokens that a provider's credential arguments read. It returns
// none if the provider has another credential, whose age cannot be told and which may be the one in use.
func (s tokenSources) behind(conf *trace.Config, p addr.Provider) (tokens []token) {
	ageless := false
	add := func(name, text string, rereadable bool) {
		if expires, isToken := credentials.TokenExpiry(text); isToken {
			tokens = append(tokens, token{name, expires, rereadable})
		} else if text != "" {
			ageless = true
		}
	}
	signsIn := false
	reads := conf.ProviderReads(func(path ...string) bool {
		signsIn, ageless = signsIn || credentials.Named(path...), ageless || slices.Contains(path, "exec")
		return credentials.Named(path...)
	}, p)
	for _, a := range attributesOf(s.state, reads.Data) {
		add(a.source.Address(), a.valueIn(a.source).Str, true)
	}
	for _, name := range reads.Variables {
		add("var."+name, gjson.ParseBytes(s.variables[name]).Str, false)
	}
	if !signsIn && (p.Type == "kubernetes" || p.Type == "helm") {
		add(kubeToken, s.env.Get(kubeToken), false)
	}
	if ageless || len(reads.Files)+len(reads.Volatile) > 0 {
		return nil
	}
	return tokens
}

// Hidden reports whether the provider would take the refusal of its token for "gone".
func (t ExpiredToken) Hidden() bool {
	return slices.ContainsFunc(t.Work, func(address string) bool { return rules.TypeOf(addr.Type(address)).GoneOn401 })
}
