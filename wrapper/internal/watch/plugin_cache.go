package watch

import (
	"slices"
	"time"

	"tfmend/rules"
	"tfmend/wrapper/internal/plugincache"
)

// cachePatience is the longest wait for one other user of the plugin cache.
const cachePatience = 10 * time.Minute

// takeTurn returns when an attempt may use the plugin cache in dir, or at an interrupt.
// The errors of the attempt before show whether that lost a race for it.
func takeTurn(job *Job, dir string, lastErrors []rules.Diagnostic) (release func()) {
	if dir == "" || !job.Rules.On(rules.PluginCache) || job.Observe {
		return func() {}
	}
	lost := slices.DeleteFunc(slices.Clone(lastErrors), func(d rules.Diagnostic) bool {
		return job.Rules.Classify(d).Rule != rules.PluginCache
	})
	cache := plugincache.Cache{Dir: job.Terraform.Dir.Path(dir), Patience: cachePatience, Emit: job.Report.Emit}
	return cache.Enter(job.Terraform.Supervisor.Context(), job.Command.Name == "init", lost)
}
