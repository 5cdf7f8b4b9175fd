package watch

import (
	"fmt"
	"time"

	"tfmend/rules"
	"tfmend/wrapper/internal/plugincache"
	"tfmend/wrapper/internal/report"
)

// cachePatience is the longest wait for one other user of the plugin cache.
const cachePatience = 10 * time.Minute

// pluginCache returns the cache that Terraform uses. Its Dir is "" if there is none.
func pluginCache(job *Job) plugincache.Cache {
	dir := plugincache.Find(job.Terraform.Env.Get)
	if dir == "" {
		return plugincache.Cache{}
	}
	dir = job.Terraform.Dir.Path(dir)
	return plugincache.Cache{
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
}

// takeTurn returns when an attempt may start, or at an interrupt. The errors of
// the attempt before show whether that lost a race for the cache, and for which providers.
func takeTurn(job *Job, cache plugincache.Cache, lastErrors []rules.Diagnostic) (release func()) {
	if cache.Dir == "" || !job.Rules.On(rules.PluginCache) || job.Observe {
		return func() {}
	}
	var lostRace bool
	var busy []string
	for _, d := range lastErrors {
		if job.Rules.Classify(d).Rule == rules.PluginCache {
			lostRace = true
			if path := rules.BusyProvider(d); path != "" {
				busy = append(busy, path)
			}
		}
	}
	switch ctx, isInit := job.Terraform.Supervisor.Context(), job.Command.Name == "init"; {
	case isInit && lostRace:
		return cache.InstallAgain(ctx, busy)
	case isInit:
		return cache.Install(ctx)
	case lostRace:
		return cache.RunAgain(ctx)
	default:
		return cache.Run(ctx)
	}
}
