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

// ExpiredToken is a JWT or an EKS token that has run out, behind a provider with work to do.
type ExpiredToken struct {
	// Name says where it is, as in "var.token".
	Name     string
	Expires  time.Time
	Provider addr.Provider
	// Work has the addresses that the provider is to change or read.
	Work []string
	// rereadable is set if it comes from a data source, which may give a new one with no refresh command.
	rereadable bool
}

// Hidden reports whether the provider would take the refusal of its token for "gone".
func (t ExpiredToken) Hidden() bool {
	return slices.ContainsFunc(t.Work, func(address string) bool { return rules.TypeOf(addr.Type(address)).GoneOn401 })
}

func (t ExpiredToken) notRenewed(hasCommand bool) error {
	if hasCommand {
		return fmt.Errorf("%s still gives a token that has run out, after TFMEND_REFRESH_COMMAND", t.Name)
	}
	return fmt.Errorf("%s still gives a token that has run out; "+
		"set TFMEND_REFRESH_COMMAND to a command that renews it", t.Name)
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
	if !sources.anyExpired() {
		return Expired{}
	}
	plan, planErr := file.Plan()
	text, _ := file.Sources()
	conf, err := trace.Load(text)
	if planErr != nil || err != nil {
		return Expired{}
	}
	sources.state = before.Clone()
	var providers []addr.Provider
	work := map[addr.Provider][]string{}
	for _, c := range plan.Changes {
		// A data source that the apply reads again gives a new token by itself.
		if old := sources.state.Find(c.Address); c.Action == planfile.Read && old != nil {
			sources.state.Remove(old)
		}
		if p, _, ok := addr.ParseProvider(c.Provider); ok && c.Action != planfile.NoOp && c.Action != planfile.Forget {
			if work[p] = append(work[p], c.Address); len(work[p]) == 1 {
				providers = append(providers, p)
			}
		}
	}
	still := func(s tokenSources) (expired []ExpiredToken) {
		for _, p := range providers {
			t, found := s.expiredFor(conf, p)
			if t.Work = work[p]; found && (t.Hidden() || !renewsItself(conf, p)) {
				expired = append(expired, t)
			}
		}
		return expired
	}
	return Expired{still(sources), sources, still}
}

// Renew is [Prepare] for a saved plan whose apply has not begun. The remainder is all
// of the plan, with its tokens renewed. stored is the state in the backend.
func Renew(job Job, plan Plan, stored *tfstate.State, expired Expired) (*Remainder, error) {
	r, a, err := begin(job, plan, Progress{Stored: stored})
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
	rest, err := makeRemainder(r, a)
	if err != nil {
		return nil, advise(r, a, err)
	}
	now.state = rest.Base
	for _, t := range expired.still(now) {
		if slices.ContainsFunc(expired.Tokens, func(was ExpiredToken) bool { return was.Provider == t.Provider }) {
			return nil, t.notRenewed(r.Renewed)
		}
	}
	return rest, nil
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

// anyExpired reports whether any of the sources holds a token that has run out, whatever it is for.
// It spares a healthy run the reading of the plan's changes and configuration.
func (s tokenSources) anyExpired() bool {
	for _, value := range s.variables {
		if holdsExpired(gjson.ParseBytes(value)) {
			return true
		}
	}
	_, inEnv := expiredAt(s.env.Get(kubeToken))
	return inEnv || slices.ContainsFunc(s.state.DataSources(), func(o *tfstate.Object) bool {
		return holdsExpired(o.Attribute(""))
	})
}

func holdsExpired(value gjson.Result) (found bool) {
	if value.Type == gjson.String {
		_, found = expiredAt(value.Str)
	} else if value.Type == gjson.JSON && credentials.MayHoldToken(value.Raw) {
		value.ForEach(func(_, inner gjson.Result) bool { found = holdsExpired(inner); return !found })
	}
	return found
}

// expiredAt reports whether text is a token that has run out, and when it did.
func expiredAt(text string) (time.Time, bool) {
	expires, isToken := credentials.TokenExpiry(text)
	return expires, isToken && !time.Now().Before(expires)
}

// expiredFor returns the first token that a provider's credential arguments read, if all have run out. An argument
// may choose between credentials, so any that is live, or whose age cannot be told, may be the one in use.
func (s tokenSources) expiredFor(conf *trace.Config, p addr.Provider) (first ExpiredToken, found bool) {
	signsIn, mayWork := false, false
	add := func(name, text string, rereadable bool) {
		if expires, expired := expiredAt(text); !expired {
			mayWork = mayWork || text != ""
		} else if !found {
			first, found = ExpiredToken{Name: name, Expires: expires, Provider: p, rereadable: rereadable}, true
		}
	}
	reads := trace.ProviderReads(conf, func(path ...string) bool {
		signsIn, mayWork = signsIn || credentials.Named(path...), mayWork || slices.Contains(path, "exec")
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
	return first, found && !mayWork && len(reads.Files)+len(reads.Volatile) == 0
}
