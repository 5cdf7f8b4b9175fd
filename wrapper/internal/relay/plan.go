package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"tfmend/internal/addr"
	"tfmend/internal/lazy"
	"tfmend/internal/tfstate"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/inputs"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/trace"
)

// Planner is what the second Terraform is made from. It gets the inputs of the first, with credentials renewed.
type Planner struct {
	// Terraform has the first one's environment, and Flags are the user's.
	Terraform tfcli.Client
	Flags     config.Flags
	Inputs    inputs.Frozen
	// Plan is the saved plan that is being applied, or nil.
	Plan *planfile.File
	// Printed is what the refresh command has set before this run.
	Printed config.Env
	// Refresh runs that command again. It is nil if there is none.
	Refresh func(ctx context.Context, env config.Env) (printed, next config.Env, err error)
	// State reads the stored state, without its lock.
	State func() (*tfstate.State, error)
}

// planning runs the second Terraforms. Its lock guards what one leaves for the next.
type planning struct {
	sidecar *proc.Link
	sync.Mutex
	Planner
	// refreshFailure is that of the last refresh command. A data source may give a token all the same.
	refreshFailure error
	// moved are the targets that Terraform has asked for.
	moved []string
}

// run answers a message that wants a token.
func (p *planning) run(ctx context.Context, m message) {
	variables := pipeFile{dir: filepath.Join(m.Sockets.Dir, "variables")}
	defer variables.close()
	p.Lock()
	tf := p.Terraform
	call, start, err := p.prepare(ctx, m, &variables)
	refreshFailure := p.refreshFailure
	p.Unlock()
	if err == nil {
		call.Env, err = attach(start.Env, m.Sockets)
	}
	// Nothing can be sent once the relay is closing.
	if err == nil && p.sidecar.Send(start) == nil {
		_, err = tf.Until(ctx).Plan(call)
		p.noteMoves(err)
	}
	end := answer{Dir: m.Sockets.Dir, Ended: true}
	if err = cmp.Or(refreshFailure, err); err != nil {
		end.Error = err.Error()
	}
	_ = p.sidecar.Send(end) // or no token is needed any more
}

func (p *planning) prepare(ctx context.Context, m message, variables *pipeFile) (tfcli.Call, answer, error) {
	start := answer{Dir: m.Sockets.Dir}
	conf, err := p.Inputs.Config(p.Plan)
	if err != nil {
		return tfcli.Call{}, start, err
	}
	if p.Refresh != nil && m.Early && len(trace.ProviderReads(conf, credentials.Named, conf.Providers()...).Files) > 0 {
		// Terraform refuses to go on if file() gives another result, and this run may never need a new token.
		return tfcli.Call{}, start, errors.New("TFMEND_REFRESH_COMMAND may rewrite a file that Terraform has read")
	}
	if p.Refresh != nil && !m.Again {
		var printed config.Env
		printed, p.Terraform.Env, p.refreshFailure = p.Refresh(ctx, p.Terraform.Env)
		p.Printed = p.Printed.With(printed...)
	}
	in, err := p.Inputs.Renew(p.Plan, p.Terraform.Env, p.Printed)
	if err != nil {
		return tfcli.Call{}, start, err
	}
	blocks := blocksOf(conf, typeOf(m.Source))
	targets, configured, err := p.targets(conf, blocks)
	if err != nil {
		return tfcli.Call{}, start, err
	}
	flags := p.Flags.Only("state").With("refresh-only", "true").With("lock", "false").With("target", targets...)
	call, err := in.PlanCall(variables, flags, "")
	start.Env, start.Blocks = call.Env.Without("TF_LOG"), configured
	start.Ephemeral = trace.NeedsEphemeral(conf, blocks)
	return call, start, err
}

// targets makes Terraform configure each block that has resources, and returns how many those are.
func (p *planning) targets(conf *trace.Config, blocks []addr.Provider) (targets []string, configured int, _ error) {
	stored := sync.OnceValues(p.State)
	for _, block := range blocks {
		if conf.Repeats(block) {
			return nil, 0, fmt.Errorf("%s has for_each, and Terraform does not tell a provider which one it is", block)
		}
		own, used := trace.CheapestTarget(conf, block)
		if own == nil {
			state, err := stored()
			if err != nil {
				return nil, 0, fmt.Errorf("cannot read the state: %w", err)
			}
			own = removedFrom(conf, state, block)
		}
		switch {
		case len(own) > 0:
			targets, configured = append(targets, own...), configured+1
		case used:
			return nil, 0, fmt.Errorf("reading any resource of %s would run an external program again", block)
		}
	}
	if configured == 0 {
		return nil, 0, errors.New("it has no resource left to plan for")
	}
	if i := slices.IndexFunc(p.moved, func(target string) bool { return trace.RunsProgram(conf, target, blocks) }); i >= 0 {
		return nil, 0, fmt.Errorf("%s has moved, and reading it would run an external program again", p.moved[i])
	}
	return append(targets, p.moved...), configured, nil
}

// maxRemoved allows for the ten resources that Terraform may be destroying at once.
const maxRemoved = 20

// removedFrom returns resources of a provider block that are in the state and no longer in the configuration.
func removedFrom(conf *trace.Config, state *tfstate.State, block addr.Provider) (addresses []string) {
	for _, o := range state.Objects() {
		owner, _, _ := addr.ParseProvider(o.Provider())
		if _, configured := conf.ProviderOf(o.Address()); owner == block && !configured && len(addresses) < maxRemoved {
			addresses = append(addresses, o.Address())
		}
	}
	return addresses
}

var askedTarget = lazy.Regexp(`(?m)^\s*-target=(".*")$`)

// noteMoves reads the error with which Terraform refuses a plan that leaves out either end of a pending move.
func (p *planning) noteMoves(err error) {
	failure, _ := errors.AsType[tfcli.Failure](err)
	p.Lock()
	defer p.Unlock()
	for _, d := range failure.Errors {
		for _, found := range askedTarget().FindAllStringSubmatch(d.Detail, -1) {
			if target, err := strconv.Unquote(found[1]); err == nil && strings.HasPrefix(d.Summary, "Moved resource") {
				p.moved = append(p.moved, target)
			}
		}
	}
}

// pipeFile gives Terraform its variables through a named pipe, since a token may be among them.
type pipeFile struct {
	dir, path string
}

// File serves data to each reader of the path that it returns.
func (f *pipeFile) File(name string, data []byte) (string, error) {
	f.path = filepath.Join(f.dir, name)
	if err := errors.Join(os.Mkdir(f.dir, 0o700), makePipe(f.path)); err != nil {
		return "", err
	}
	go func() {
		for {
			w, err := os.OpenFile(f.path, os.O_WRONLY, 0)
			if err != nil {
				return
			}
			// This reader keeps the pipe to itself, and the next one finds another.
			if makePipe(f.path+".next") == nil && os.Rename(f.path+".next", f.path) == nil {
				_, _ = w.Write(data) // Terraform reports a file that is cut short
			}
			_ = w.Close()
		}
	}()
	return f.path, nil
}

func (f *pipeFile) close() {
	// Opening the pipe wakes its writer, which then finds the directory gone.
	if r, err := os.OpenFile(f.path, os.O_RDWR, 0); err == nil {
		defer r.Close()
	}
	_ = os.RemoveAll(f.dir)
}
