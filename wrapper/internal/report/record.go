package report

import "tfmend/wrapper/internal/record"

// Record appends a run, with the actions that were reported, to the record at path.
// If it cannot, it warns: the command's own result stands.
func (r *Reporter) Record(path string, run record.Run) {
	for _, e := range r.Actions() {
		addresses := e.Addresses
		if len(addresses) == 0 {
			addresses = []string{""}
		}
		for _, address := range addresses {
			run.Events = append(run.Events, record.Event{Rule: e.Rule, Address: address, Action: e.Action})
		}
	}
	if err := record.Append(path, run); err != nil {
		r.Warn("cannot add this run to TFMEND_RECORD: %v", err)
	}
}
