package install

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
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

	Recorded RecordState `json:"recorded"`
	Hub      *HubStatus  `json:"hub,omitempty"` // nil for any other agent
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
	entries := conf.Entries()
	listed := len(entries)
	entries = append(entries, s.takenOut(conf)...)
	for _, name := range names {
		if !slices.ContainsFunc(entries, func(e pmcdconf.Entry) bool { return e.Name == name }) {
			return nil, s.notInstalled(name)
		}
	}
	d, err := s.dial(ctx, Options{})
	if err == nil {
		defer d.Close()
		err = s.checkReads(d)
	}
	agents, recorded := []AgentStatus{}, s.Recorded(ctx)
	for i, e := range entries {
		if len(names) > 0 && !slices.Contains(names, e.Name) {
			continue
		}
		a := s.describe(e)
		a.Recorded = recorded.State(pmns.Names(leavesOf(ns, e.Domain))...)
		if i >= listed {
			a.State = Removed
		} else if err == nil {
			a.State, err = d.state(ctx, e.Domain)
		}
		if a.State == Running || a.State == Starting {
			var metrics []string
			metrics, err = d.names(ctx, leavesOf(ns, e.Domain))
			a.Metrics, a.Hub = len(metrics), d.hubStatus(ctx, metrics)
		}
		agents = append(agents, a)
	}
	return agents, err
}

// takenOut returns the agents that pmdactl installed and did not remove, but that pmcd.conf lacks.
func (s *Site) takenOut(conf *pmcdconf.File) []pmcdconf.Entry {
	var entries []pmcdconf.Entry
	for _, dir := range filesWithPrefix(s.agentsDir, "") {
		name := filepath.Base(dir)
		r, _ := s.readRecord(name) // A damaged record counts as none.
		if _, listed := conf.Lookup(name); r == nil || listed {
			continue
		}
		e, err := parseLine(r.Line)
		if err != nil { // The first release did not record the line.
			e = pmcdconf.Entry{Name: name, Domain: r.Domain, Kind: "unknown"}
		}
		entries = append(entries, e)
	}
	return entries
}

func (s *Site) describe(e pmcdconf.Entry) AgentStatus {
	r, _ := s.readRecord(e.Name) // A damaged record counts as none.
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
