package recovery

import (
	"fmt"

	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/trace"
	"tfmend/wrapper/internal/workdir"
)

// startSession starts to look after the job's credentials, and gives Terraform the
// environment for that. The caller stops the session.
func startSession(job Job) *credentials.Session {
	refresher, tf := job.Refresher, job.Terraform
	switch {
	case refresher.Every == 0:
	case refresher.Command == "":
		job.Report.Warn("TFMEND_REFRESH_EVERY does nothing without TFMEND_REFRESH_COMMAND")
		refresher.Every = 0
	case job.Observe:
		job.Report.Announce("would run TFMEND_REFRESH_COMMAND now and every %s", refresher.Every)
		refresher.Every = 0
	case job.Command.Applies():
		warnOfTokenFiles(job)
	}
	session := &credentials.Session{
		Refresher: refresher, Warn: job.Report.Warn, File: job.Scratch.File,
		ProfileUser: func() (string, error) { return profileUser(job) },
		// The backend's settings are known only once init has run, and they may name a profile.
		FilesOnly: job.Command.Name == "init",
	}
	tf.Env = session.Start(tf.Supervisor.Context(), tf.Env)
	return session
}

// configuration returns the text of the configuration that the job runs, and its backend's settings as JSON.
func configuration(job Job) (sources workdir.Sources, backend string, err error) {
	plan, _ := job.SavedPlan() // one that cannot be read was made from the directory's files
	if plan == nil {
		sources, err = job.Terraform.Dir.Sources()
		return sources, job.Keeper.Config, err
	}
	place, err := plan.Backend()
	if err == nil {
		sources, err = plan.Sources()
	}
	return sources, place.Config, err
}

func profileUser(job Job) (string, error) {
	sources, backend, err := configuration(job)
	if err != nil {
		return "", fmt.Errorf("cannot read the configuration: %w", err)
	}
	return credentials.ProfileUser(sources, backend), nil
}

// warnOfTokenFiles is for a credential that is read with file(). Terraform reads it
// only as a provider starts, and may refuse an apply in which it differs from the plan's.
func warnOfTokenFiles(job Job) {
	sources, _, _ := configuration(job) // Terraform reports a configuration that cannot be read
	config, err := trace.Load(sources)
	if err != nil {
		return
	}
	for _, p := range config.Providers() {
		if len(config.ProviderReads(credentials.Named, p).Files) > 0 {
			job.Report.Warn("keep-alive: %s reads a credential with file(), which it does only once; "+
				"if TFMEND_REFRESH_COMMAND rewrites that file, the apply may fail with an inconsistent result", p)
		}
	}
}
