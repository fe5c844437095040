// Package status says whether a host's agents work, and if not, why. It asks
// them through pmcd, as any client would.
//
// Its types are what pmdactl status --json prints, which api/status.txt records.
package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/internal/host/selinux"
)

// An Agent is one line of pmcd.conf, and how its agent is doing.
type Agent struct {
	Name     string              `json:"name"`
	Domain   int                 `json:"domain"`
	Channel  string              `json:"channel"`
	Command  []string            `json:"command"`
	State    install.State       `json:"state"`
	Metrics  int                 `json:"metrics"`
	Managed  bool                `json:"managed"` // installed by pmdactl
	Recorded install.RecordState `json:"recorded"`

	Hub    *Hub    `json:"hub,omitempty"`    // nil for any other agent
	Health *Health `json:"health,omitempty"` // nil unless the agent was named
	Hint   string  `json:"hint,omitempty"`   // at a likely cause
}

// Of reports on the named agents, with their health, or else on all. If pmcd cannot
// be asked, it returns what the files say along with the error.
func Of(ctx context.Context, site *install.Site, names ...string) ([]Agent, error) {
	listed, err := site.Agents()
	if err != nil {
		return nil, err
	}
	all := slices.Concat(listed, site.TakenOut())
	for _, name := range names {
		if !slices.ContainsFunc(all, func(a *install.Agent) bool { return a.Name == name }) {
			return nil, site.NotInstalled(name)
		}
	}
	conn, err := site.Dial(ctx)
	if err == nil {
		defer conn.Close()
	}
	agents, recorded := []Agent{}, site.Recorded(ctx)
	for i, l := range all {
		if len(names) > 0 && !slices.Contains(names, l.Name) {
			continue
		}
		q := &querier{PMCD: conn, state: install.Unknown, recorded: recorded}
		if i >= len(listed) {
			q.state = install.Removed
		} else if err == nil {
			err = q.list(ctx, l)
		}
		a := Agent{
			Name: l.Name, Domain: l.Domain, Channel: l.Channel(), Command: l.Command, State: q.state,
			Metrics: len(q.names), Managed: l.Managed, Recorded: recorded.State(pmns.Names(l.Leaves)...), Hub: q.hub(ctx),
		}
		if len(names) > 0 {
			var fetchErr error
			a.Health, fetchErr = q.health(ctx, l.Domain)
			err = cmp.Or(err, fetchErr)
		}
		if h := a.Health; h != nil && !h.OK && len(h.Collectors)+len(h.Down) == 0 {
			h.Log = site.Log(conn, l)
		}
		a.suspectSELinux(selinux.Enforcing())
		agents = append(agents, a)
	}
	return agents, err
}

// suspectSELinux gives a hint if any cause that is known is a denial.
func (a *Agent) suspectSELinux(enforcing bool) {
	if enforcing && strings.Contains(strings.ToLower(fmt.Sprint(a.Health, a.Hub)), "permission denied") {
		a.Hint = "Access was denied. " + selinux.Hint + "."
	}
}
