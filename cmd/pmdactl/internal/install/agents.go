package install

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
)

// An Agent is one that has, had or will have a line in pmcd.conf.
type Agent struct {
	pmcdconf.Entry
	Process []string    // what the arguments of its process include; none for a service
	Leaves  []pmns.Leaf // its part of the namespace
	Managed bool        `json:"-"` // pmdactl installed it
}

func (a *Agent) names() pmns.Set { return pmns.SetOf(a.Leaves) }
func (a *Agent) roots() []string { return pmns.Tops(a.Leaves) }

// Agents returns the agents in pmcd.conf.
func (s *Site) Agents() (agents []*Agent, err error) {
	conf, ns, err := s.readFiles()
	if err != nil {
		return nil, err
	}
	for _, e := range conf.Entries() {
		r, _ := s.readRecord(e.Name) // A damaged record counts as none.
		agents = append(agents, r.agent(e, pmns.In(ns, e.Domain)))
	}
	return agents, nil
}

// TakenOut returns the agents that pmdactl installed and did not remove, but that pmcd.conf lacks.
func (s *Site) TakenOut() (agents []*Agent) {
	listed := s.Names()
	for _, dir := range filesWithPrefix(s.agentsDir, "") {
		name := filepath.Base(dir)
		if r, _ := s.readRecord(name); r.exists() && !slices.Contains(listed, name) {
			e, err := parseLine(r.Line)
			if err != nil { // The first release did not record the line.
				e = pmcdconf.Entry{Name: name, Domain: r.Domain, Kind: "unknown"}
			}
			agents = append(agents, r.agent(e, nil))
		}
	}
	return agents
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

// NotInstalled returns the error for a name that no agent has.
func (s *Site) NotInstalled(name string) error {
	return fmt.Errorf("no agent named %q is installed\nThe agents in pmcd.conf: %s", name, cmp.Or(strings.Join(s.Names(), ", "), "none"))
}
