package wrapper

import (
	"time"

	"tfmend/wrapper/internal/record"
	"tfmend/wrapper/internal/watch"
)

// record adds a command to TFMEND_RECORD, if it was watched or had its credentials renewed.
// One that was handed over has no outcome.
func (p parts) record(began time.Time, result watch.Result) {
	if p.settings.Record == "" || result.Outcome == "" || !p.cmd.Watched() && len(p.report.Actions()) == 0 {
		return
	}
	p.report.Record(p.settings.Record, record.Run{
		Time: began.UTC().Truncate(time.Second), Dir: record.DirName(p.dir.Root), Command: p.cmd.Name,
		Exit: result.Exit.Code, Seconds: float64(time.Since(began).Milliseconds()/100) / 10,
		Outcome: string(result.Outcome),
	})
}
