package install

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
)

// An AgentStatus is one line of pmcd.conf and how its agent is doing.
type AgentStatus struct {
	Name    string   `json:"name"`
	Domain  int      `json:"domain"`
	Channel string   `json:"channel"`
	Command []string `json:"command"`
	State   State    `json:"state"`
	Metrics int      `json:"metrics"`
	Managed bool     `json:"managed"` // installed by pmdactl
}

// Status reports on the named agents, or on all. If pmcd cannot be asked, it
// returns what the files say along with the error.
func (s *Site) Status(ctx context.Context, names ...string) ([]AgentStatus, error) {
	conf, err := s.readConf()
	if err != nil {
		return nil, err
	}
	ns, err := s.readNamespace()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if _, ok := conf.Lookup(name); !ok {
			return nil, s.notInstalled(name)
		}
	}
	d, err := s.dial(ctx, Options{})
	if err == nil {
		defer d.Close()
		err = s.checkReads(d)
	}
	agents := []AgentStatus{}
	for _, e := range conf.Entries() {
		if len(names) > 0 && !slices.Contains(names, e.Name) {
			continue
		}
		a := s.describe(e)
		if err == nil {
			a.State, err = d.state(ctx, e.Domain)
		}
		if a.State == Running || a.State == Starting {
			var metrics []string
			metrics, err = d.names(ctx, leavesOf(ns, e.Domain))
			a.Metrics = len(metrics)
		}
		agents = append(agents, a)
	}
	return agents, err
}

func (s *Site) describe(e pmcdconf.Entry) AgentStatus {
	r, _ := s.readRecord(e.Name) // a damaged record counts as none
	return AgentStatus{
		Name: e.Name, Domain: e.Domain, Channel: e.Channel(), Command: e.Command,
		State: Unknown, Managed: r.owns(s.agentDir(e.Name), e),
	}
}

// Names returns the agents in pmcd.conf, or none if it cannot be read.
func (s *Site) Names() []string {
	var names []string
	if conf, err := s.readConf(); err == nil {
		for _, e := range conf.Entries() {
			names = append(names, e.Name)
		}
	}
	return names
}

func (s *Site) notInstalled(name string) error {
	return fmt.Errorf("no agent named %q is installed\nThe agents in pmcd.conf: %s", name, cmp.Or(strings.Join(s.Names(), ", "), "none"))
}
