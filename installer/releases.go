package installer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/hashicorp/go-version"
)

const (
	answerLifetime = 24 * time.Hour
	// outageBackoff spares each command the wait for a mirror that is down.
	outageBackoff = time.Hour
)

var errNoList = errors.New("cannot list Terraform releases")

// An answer is the release that a pin last resolved to. Keeping answers, and
// not the list, saves parsing hundreds of versions before every command.
type answer struct {
	Version string    `json:"version"`
	Expires time.Time `json:"expires"`
}

// release returns the published version that p asks for.
func (in *Installer) release(ctx context.Context, p *pin) (*version.Version, error) {
	if p.strategy == exactly {
		return p.exact, nil
	}
	question := fmt.Sprint(in.mirror.url, p.strategy, p.constraints, p.pattern)
	if p.prereleases || p.behind != nil {
		question += fmt.Sprint(p.prereleases, p.behind)
	}
	file := in.home.cacheFile("release", question)
	keep := func(v *version.Version, lifetime time.Duration) {
		if data, err := json.Marshal(answer{v.String(), time.Now().UTC().Add(lifetime)}); err == nil {
			in.writeCache(file, data)
		}
	}

	var last answer
	if data, err := os.ReadFile(file); err != nil || json.Unmarshal(data, &last) != nil {
		last = answer{}
	}
	known := parseVersion(last.Version)
	// An expiry too far ahead was written under a wrong clock.
	if left := time.Until(last.Expires); known != nil && left > 0 && left <= answerLifetime {
		return known, nil
	}

	if in.offline {
		return nil, errNoList
	}

	published, err := in.mirror.versions(ctx)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && known != nil:
		in.notifyf("%v: %v; using %s, the last answer", errNoList, err, known)
		keep(known, outageBackoff)
		return known, nil
	case err != nil:
		return nil, fmt.Errorf("%w (%s): %w", errNoList, p.origin, err)
	}

	v := p.best(published)
	// A prerelease is only downloaded for a pin that spells one out.
	if v == nil ||
		v.Prerelease() != "" && !p.prereleases && p.pattern == nil && (p.fromModule || p.constraints == nil) {
		return nil, fmt.Errorf("%s, but no release at %s matches", p.origin, in.mirror.url)
	}
	keep(v, answerLifetime)
	return v, nil
}
