package wrapper

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"tfmend/rules"
	"tfmend/wrapper/internal/state"
)

func (r *run) openStore() (*state.Store, error) {
	location, err := state.Locate(r.dir, r.dataDir, r.env.get("TF_WORKSPACE"), r.cmd.Flags.Value("state"))
	if err != nil {
		return nil, err
	}
	timeout, _ := time.ParseDuration(r.cmd.Flags.Value("lock-timeout")) // Terraform's default is 0 too
	return &state.Store{
		Location:    location,
		Vault:       r.vault(),
		Terraform:   stateCommands{r},
		LockTimeout: timeout,
		Interrupted: r.supervisor.Context().Done(),
		Encrypted:   sync.OnceValue(r.encrypts),
		Seal:        r.seal,
	}, nil
}

// hosted reports whether the command executes remotely.
func (r *run) hosted() bool {
	store, err := r.store()
	return err == nil && store.Hosted()
}

// stateCommands reaches a state through Terraform. terraform-exec is not used:
// it drops TF_WORKSPACE, and pushes without the lock.
type stateCommands struct{ *run }

// errStateFlag guards the one case in which a local state goes through
// Terraform, whose state commands would take the default file instead.
var errStateFlag = errors.New("an encrypted state cannot be reached through -state")

func (s stateCommands) Pull() ([]byte, error) {
	if store, _ := s.store(); store.Path != "" && s.cmd.Flags.Value("state") != "" {
		return nil, errStateFlag
	}
	return s.queryJSON(s.compose("state pull", s.keyVariables()))
}

func (s stateCommands) Push(data []byte) error {
	_, err := s.query(s.compose("state push", s.keyVariables(), "-"), bytes.NewReader(data), true)
	return asHeld(err)
}

func (s stateCommands) AwaitLock(timeout time.Duration) error { return asHeld(s.probeLock(timeout)) }

func asHeld(err error) error {
	var refused failure
	if errors.As(err, &refused) && strings.Contains(refused.stderr, "Error acquiring the state lock") {
		return state.Held{Err: err}
	}
	return err
}

// lockProbe takes the state's lock and, given noResource, does nothing with it.
const lockProbe, noResource = "untaint -no-color -allow-missing", "tfmend_lock_probe.none"

func (r *run) probeLock(timeout time.Duration) error {
	_, err := r.query(r.compose(lockProbe, r.keyVariables().With("lock-timeout", timeout.String()), noResource), nil, true)
	return err
}

func (r *run) readState() (*state.Snapshot, error) {
	store, err := r.store()
	if err != nil {
		return nil, err
	}
	if out := r.cmd.Flags.Value("state-out"); store.Path != "" && out != "" && r.path(out) != store.Path {
		return nil, errors.New("-state-out splits the state over two files")
	}
	snap, err := store.Read()
	if err != nil {
		return nil, fmt.Errorf("%s: %w%s", store.Location, err, store.BackupHint())
	}
	return snap, nil
}

// writeState is the one way in which tfmend changes a state.
func (r *run) writeState(old *state.Snapshot, data []byte) (backup string, err error) {
	if !r.cmd.Flags.Bool("lock", true) {
		return "", errors.New("-lock=false is set, and tfmend writes state only under the lock")
	}
	store, _ := r.store() // old was read from it
	return store.Write(old, data)
}

// saveEdits writes the edits that rules made to snap, and announces them.
func (r *run) saveEdits(snap *state.Snapshot, edits []rules.Edit) error {
	if len(edits) == 0 {
		return nil
	}
	backup, err := r.writeState(snap, snap.Bytes())
	if err != nil {
		var addresses []string
		for _, e := range edits {
			addresses = append(addresses, e.Address)
		}
		return fmt.Errorf("cannot mend the state of %s: %w; run `%s` with access to write it",
			strings.Join(slices.Compact(addresses), ", "), err, r.mendStateCommand())
	}
	for _, e := range edits {
		r.console.Announce("%s: %s", e.Address, describeEdit(e))
	}
	r.console.Announce("the state as it was is in %s", backup)
	return nil
}

func (r *run) mendStateCommand() string {
	if path := r.cmd.Flags.Value("state"); path != "" {
		return r.commandLine("mend", "state", path)
	}
	return r.commandLine("mend", "state")
}

func describeEdit(e rules.Edit) string {
	switch e.Rule {
	case rules.NullIdentity:
		return "its identity was stored as null; removed it from the state, for the provider to store again (null-identity)"
	case rules.FailedUpdate:
		return "its update failed, yet the state held the new values; restored its state (failed-update)"
	default:
		return "the account was created, and only its default secret never appeared; untainted it (default-secret)"
	}
}
