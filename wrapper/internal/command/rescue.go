package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/repair"
	"tfmend/wrapper/internal/rescue"
)

func runRescue(s Setup, args arguments) error {
	const file = config.ErroredFile
	tf := connect(s)
	store := repair.Open(tf, nil, s.Scratch)
	if store.Hosted() {
		return fmt.Errorf("tfmend does not write to the %s backend", store.Backend)
	} else if store.Unlocated != nil {
		return store.Unlocated
	}
	rescuer := rescue.New(tf, store, s.Report.Rescued)
	record, err := rescuer.FindRecord()
	if err != nil {
		return err
	}
	if record == nil && s.Dir.ErroredState() == nil {
		s.Report.Announce("found nothing to rescue: there is no %s, and no record of a lock that a run here left", file)
		return nil
	}

	// The lock is one run's and the file another's. The file is still compared, so that exit 0 never hides it.
	if record.OnlyLocked() && s.Dir.ErroredState() != nil {
		if err := rescueRun(tf.Supervisor.Context(), s, rescuer, record, args); err != nil {
			return err
		}
		record = nil
	}
	return rescueRun(tf.Supervisor.Context(), s, rescuer, record, args)
}

// rescueRun deals with what one run left. record is nil if there is none of that run.
func rescueRun(ctx context.Context, s Setup, rescuer *rescue.Rescuer, record *rescue.Record, args arguments) error {
	const file = config.ErroredFile
	found, why := rescuer.Preview(record)
	if err := s.Report.Print(describePreview(record, found)...); err != nil {
		return err
	}
	if why != nil {
		return notRescued(s, why)
	}
	if found.Caveat != "" && args.autoApprove {
		return fmt.Errorf("cannot rescue with -auto-approve: %s\n%s is kept; run the command without that flag to decide",
			found.Caveat, file)
	} else if found.Caveat != "" {
		s.Report.Warn("%s", found.Caveat)
		record.Accepted = found.Caveat // unless the answer is no
	}
	steps := rescueSteps(found)
	if record != nil && record.Unsaved && !found.Push && !found.Redundant {
		s.Report.Warn("that run's state was not saved, and there is no %s; import what it created before you apply",
			file)
	}
	switch question := "Do you want tfmend to " + steps + "?"; {
	case steps == "":
		if s.Dir.ErroredState() == nil {
			s.Report.Announce("found nothing to rescue: there is no %s, and that run holds no lock", file)
		}
		if args.dryRun {
			return nil
		}
	case args.dryRun:
		return s.Report.Print("Would " + steps + ".")
	case !args.autoApprove && !s.Report.Confirm(ctx, os.Stdin, question):
		return errors.New("the rescue was not approved, so nothing was changed")
	}

	// The rescue checks everything again, as the question may have been open for a long time.
	if err := rescuer.Rescue(record); err != nil {
		return notRescued(s, err)
	}
	return nil
}

// describePreview lists addresses alone, as any value may be a secret.
func describePreview(record *rescue.Record, found rescue.Preview) (lines []string) {
	if record != nil {
		lines = append(lines, fmt.Sprintf("The %s that began at %s lost its backend.",
			record.Command, record.Started.UTC().Format(time.RFC3339)))
	}
	if len(found.Differences) > 0 {
		lines = append(lines, config.ErroredFile+" differs from the backend's state:")
	}
	for _, d := range found.Differences {
		switch {
		case !d.InBackend:
			lines = append(lines, "  + "+d.Address+" is only in the file")
		case !d.InFile:
			lines = append(lines, "  - "+d.Address+" is only in the backend")
		default:
			lines = append(lines, "  ~ "+d.Address+" differs")
		}
	}
	return lines
}

// rescueSteps says what a rescue would do, or returns "".
func rescueSteps(found rescue.Preview) string {
	var steps []string
	if found.Push {
		steps = append(steps, "push "+config.ErroredFile)
	}
	if found.Redundant {
		steps = append(steps, "remove "+config.ErroredFile+" (the backend has all of it)")
	}
	if found.Lock != nil {
		steps = append(steps, "release that run's lock "+found.Lock.ID)
	}
	return strings.Join(steps, " and ")
}

func notRescued(s Setup, why error) error {
	switch {
	case s.Dir.ErroredState() == nil:
		return fmt.Errorf("cannot rescue: %w", why)
	case errors.Is(why, rescue.ErrUnproven):
		return fmt.Errorf("cannot rescue: %w\n%s is kept, since pushing it could undo another run's work. "+
			"If a run is under way, try again after it. Otherwise import what only the file has, "+
			"and then move the file away", why, config.ErroredFile)
	default:
		return fmt.Errorf("cannot rescue: %w\n%s is kept", why, config.ErroredFile)
	}
}
