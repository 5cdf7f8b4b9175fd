package inputs

import (
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/trace"
)

// Config returns the configuration that the command runs: that of the plan, if
// there is one. It fails if the providers are not locked as they were for that plan.
func (f Frozen) Config(plan *planfile.File) (*trace.Config, error) {
	if plan == nil {
		return trace.Load(f.sources)
	}
	sources, err := plan.Sources()
	if err == nil {
		err = f.checkConfiguration(sources, f.tf.Dir.Providers(), plan)
	}
	if err != nil {
		return nil, err
	}
	return trace.Load(sources)
}
