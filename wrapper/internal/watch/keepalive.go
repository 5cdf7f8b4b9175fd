package watch

import (
	"tfmend/rules"
	"tfmend/wrapper/internal/credentials"
)

// keepCommandAlive starts as much of keep-alive as the command may have, and sets Terraform's environment.
func keepCommandAlive(job *Job) (stop func()) {
	leaveOuterServer(job)
	mode, conf := credentials.OnRequest, examine(job)
	switch {
	case job.Command.Name == "init":
		// The backend's settings are known only once init has run, and they may name a profile.
		mode = credentials.FilesOnly
	case job.Command.Applies() && job.Rules.On(rules.CredentialExpiry):
		mode = credentials.WhereSafe
	}
	switch r := &job.Refresher; {
	case r.Every == 0:
	case r.Command == "":
		job.Report.Warn("TFMEND_REFRESH_EVERY does nothing without TFMEND_REFRESH_COMMAND")
		r.Every = 0
	case job.Observe:
		job.Report.Announce("would run TFMEND_REFRESH_COMMAND now and every %s", r.Every)
	case job.Command.Applies():
		for _, provider := range conf.TokenFileReaders() {
			job.Report.Warn("keep-alive: %s reads a credential with file(), which it does only once; if "+
				"TFMEND_REFRESH_COMMAND rewrites that file, the apply may fail with an inconsistent result", provider)
		}
	}
	return startKeepAlive(job, mode, conf)
}

func startKeepAlive(job *Job, mode credentials.Mode, c credentials.Configuration) (stop func()) {
	tf := job.Terraform
	job.session = credentials.NewSession(job.Refresher, c, tf.Env)
	alive := &credentials.KeepAlive{
		Mode: mode, Observe: job.Observe, Supervisor: tf.Supervisor, Report: job.Report, File: job.Scratch.File,
	}
	tf.Env, stop = alive.Start(tf.Supervisor.Context(), job.session)
	return stop
}

func leaveOuterServer(job *Job) {
	tf := job.Terraform
	tf.Env = credentials.LeaveOuterServer(tf.Supervisor.Context(), tf.Env,
		func() credentials.Configuration { return examine(job) })
}

// examine returns what the job's configuration and backend say about credentials. It reads
// nothing unless there is a refresh command.
func examine(job *Job) credentials.Configuration {
	if !job.canRenew() {
		return credentials.Configuration{}
	}
	// A plan that cannot be read was made from the directory's files.
	backend, read := job.Store.Location, job.Terraform.Dir.Sources
	if job.SavedPlan != nil {
		var err error
		if backend, err = job.SavedPlan.Backend(); err != nil {
			return credentials.Unreadable()
		}
		read = job.SavedPlan.Sources
	}
	sources, err := read()
	if err != nil {
		return credentials.Unreadable()
	}
	return credentials.Examine(sources, backend.Config)
}
