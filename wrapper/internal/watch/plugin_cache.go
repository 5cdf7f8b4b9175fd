package watch

import (
	"context"
	"fmt"
	"time"

	"tfmend/rules"
	"tfmend/wrapper/internal/plugincache"
	"tfmend/wrapper/internal/report"
)

// cachePatience is the longest wait for one other user of the plugin cache.
const cachePatience = 10 * time.Minute

// cacheUser takes a command's turns at the plugin cache, one for each attempt.
type cacheUser struct {
	cache plugincache.Cache
	// locks is set unless there is no cache, or the rule is off or only observed.
	locks, isInit bool
	rules         rules.Set
	// lostRace is set if the last attempt had an error of this rule's, and busy are the providers that it named.
	lostRace bool
	busy     []string
}

func newCacheUser(job Job) *cacheUser {
	u := &cacheUser{isInit: job.Command.Name == "init", rules: job.Rules.Set}
	dir := plugincache.Find(job.Terraform.Env.Get)
	if dir == "" {
		return u
	}
	dir = job.Terraform.Dir.Path(dir)
	u.locks = job.Rules.On(rules.PluginCache) && !job.Observe
	u.cache = plugincache.Cache{
		Dir: dir, Patience: cachePatience,
		Waiting: func(what string) {
			job.Report.Emit(report.Event{
				Rule: rules.PluginCache, Action: "waited",
				Text: fmt.Sprintf("waiting for %s to finish with the plugin cache %s (%s)", what, dir, rules.PluginCache),
			})
		},
		GaveUp: func(what string) {
			job.Report.Warn("%s has kept the plugin cache for %.0f minutes; going on without waiting for it (%s)",
				what, cachePatience.Minutes(), rules.PluginCache)
		},
	}
	return u
}

// configured reports whether there is a plugin cache.
func (u *cacheUser) configured() bool { return u.cache.Dir != "" }

// enter returns when an attempt may start, or at an interrupt. leave takes that attempt's errors.
func (u *cacheUser) enter(ctx context.Context) (leave func([]rules.Diagnostic)) {
	var release func()
	switch {
	case !u.locks:
		return func([]rules.Diagnostic) {}
	case u.isInit && u.lostRace:
		release = u.cache.InstallAgain(ctx, u.busy)
	case u.isInit:
		release = u.cache.Install(ctx)
	case u.lostRace:
		release = u.cache.RunAgain(ctx)
	default:
		release = u.cache.Run(ctx)
	}
	return func(errs []rules.Diagnostic) {
		release()
		u.lostRace, u.busy = false, nil
		for _, d := range errs {
			if u.rules.Classify(d).Rule == rules.PluginCache {
				u.lostRace = true
				if path := rules.BusyProvider(d); path != "" {
					u.busy = append(u.busy, path)
				}
			}
		}
	}
}
