// Package plugincache lets several commands share Terraform's plugin cache.
//
// The cache holds one copy of each provider, and every directory's .terraform links to it. Terraform
// does not lock it, and an init that finds no matching checksum in .terraform.lock.hcl unpacks the
// provider again, over the copy that is there. Whoever reads the file meanwhile finds the wrong
// checksum, and on Linux whoever writes or starts it gets "text file busy".
//
// Two lock files in the cache put such commands in order:
//
//	                 the install lock   the run lock
//	an init          exclusive
//	a plan or apply                     shared
//	an init's retry  exclusive          exclusive
//	another retry    shared             shared
//
// So inits take turns. An init and a plan do not wait for each other at first, because most inits
// write nothing and an apply may last an hour; only the one that lost a race waits for the other.
// The run lock is always taken first, so that two retries cannot block each other.
//
// The system drops a lock when its holder dies, so none is ever stale. No wait is for ever: a command
// that has waited long enough, or that cannot lock a read-only cache, runs as plain Terraform would.
package plugincache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"tfmend/rules"
	"tfmend/wrapper/internal/report"
)

const (
	installLock = ".tfmend-install.lock"
	runLock     = ".tfmend-run.lock"

	pollEvery = 100 * time.Millisecond
	// idlePolls is how long a provider must stay unused. Terraform starts it several times in one command.
	idlePolls = 30
	// retryHead is how long the retry of a plan or an apply keeps inits out. By then it has checked and
	// started its providers, and a provisioner of its own may want to run init.
	retryHead = time.Minute
)

// Cache is a plugin cache.
type Cache struct {
	Dir string
	// Patience is the longest wait for one other command, and Emit is told of each wait.
	Patience time.Duration
	Emit     func(report.Event)
}

// Enter returns once a command may start, or when ctx is done. lost are the errors
// with which its last attempt lost a race for the cache, if it did.
func (c Cache) Enter(ctx context.Context, isInit bool, lost []rules.Diagnostic) (leave func()) {
	endRun, endInstall := func() {}, func() {}
	switch {
	case !isInit:
		endRun = c.lock(ctx, runLock, (*flock.Flock).TryRLock, "an init")
	case len(lost) > 0:
		endRun = c.lock(ctx, runLock, (*flock.Flock).TryLock, "a plan or an apply")
		for _, d := range lost {
			if path := rules.BusyProvider(d); path != "" {
				c.awaitIdle(ctx, path)
			}
		}
	}
	switch {
	case isInit:
		endInstall = c.lock(ctx, installLock, (*flock.Flock).TryLock, "another init")
		// This shows those who wait that the queue has moved. Without it they only give up sooner.
		_ = os.Chtimes(filepath.Join(c.Dir, installLock), time.Time{}, time.Now())
	case len(lost) > 0:
		endInstall = c.lock(ctx, installLock, (*flock.Flock).TryRLock, "an init")
		time.AfterFunc(retryHead, endInstall) // a second unlock does nothing
	}
	return func() { endInstall(); endRun() }
}

// awaitIdle waits until nothing runs a provider. Commands that tfmend does not watch, such as validate, hold no lock.
func (c Cache) awaitIdle(ctx context.Context, provider string) {
	idle := 0
	c.await(ctx, provider, "the command that runs "+filepath.Base(provider), func() bool {
		if idle++; isRunning(provider) {
			idle = 0
		}
		return idle >= idlePolls
	})
}

func (c Cache) lock(ctx context.Context, name string, try func(*flock.Flock) (bool, error), holder string) func() {
	lock := flock.New(filepath.Join(c.Dir, name), flock.SetPermissions(0o666))
	c.await(ctx, lock.Path(), holder, func() bool {
		locked, err := try(lock)
		return locked || err != nil
	})
	return func() { _ = lock.Unlock() } // the lock ends with this process anyway
}

// await returns once ready does, or when the file at path has gone unchanged for c.Patience.
func (c Cache) await(ctx context.Context, path, what string, ready func() bool) {
	if ready() {
		return
	}
	c.Emit(report.Event{
		Rule: rules.PluginCache, Action: "waited",
		Text: fmt.Sprintf("waiting for %s to finish with the plugin cache %s (%s)", what, c.Dir, rules.PluginCache),
	})
	for since, seen := time.Now(), modified(path); !ready(); {
		if now := modified(path); !now.Equal(seen) {
			since, seen = time.Now(), now
		}
		if time.Since(since) > c.Patience {
			text := fmt.Sprintf("%s has kept the plugin cache for %.0f minutes; going on without waiting for it (%s)",
				what, c.Patience.Minutes(), rules.PluginCache)
			c.Emit(report.Event{Level: report.Warning, Text: text})
			return
		}
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return
		}
	}
}

func modified(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// isRunning asks the system what init did, and writes nothing.
func isRunning(path string) bool {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err == nil {
		_ = file.Close()
	}
	return errors.Is(err, syscall.ETXTBSY)
}
