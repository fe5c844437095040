package install

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

// A Listed agent is one line of pmcd.conf, and how it stands with pmcd.
type Listed struct {
	pmcdconf.Entry
	State   State
	Managed bool        // installed by pmdactl
	Leaves  []pmns.Leaf // its part of the namespace
	Metrics []string    // sorted; none unless it answers
}

// A Listing is some of a site's agents, with the connection on which they were asked.
type Listing struct {
	Agents []Listed
	site   *Site
	pmcd   *daemon // nil if it cannot be reached
}

// List lists the named agents, or all. If pmcd cannot be asked, it returns what
// the files say along with the error. The caller closes a listing that is not nil.
func (s *Site) List(ctx context.Context, names ...string) (*Listing, error) {
	conf, ns, err := s.readFiles()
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
		err = s.checkReads(d)
	}
	listing := &Listing{site: s, pmcd: d}
	for i, e := range entries {
		if len(names) > 0 && !slices.Contains(names, e.Name) {
			continue
		}
		r, _ := s.readRecord(e.Name) // A damaged record counts as none.
		a := Listed{Entry: e, State: Unknown, Managed: r.owns(s.agentDir(e.Name), e), Leaves: leavesOf(ns, e.Domain)}
		if i >= listed {
			a.State = Removed
		} else if err == nil {
			a.State, err = d.state(ctx, e.Domain)
		}
		if a.State == Running || a.State == Starting {
			a.Metrics, err = d.names(ctx, a.Leaves)
			slices.Sort(a.Metrics)
		}
		listing.Agents = append(listing.Agents, a)
	}
	return listing, err
}

// Client returns the connection to pmcd, or nil if there is none.
func (l *Listing) Client() *pmcd.Client {
	if l.pmcd == nil {
		return nil
	}
	return l.pmcd.Client
}

// Close hangs up on pmcd.
func (l *Listing) Close() {
	if l.pmcd != nil {
		l.pmcd.Close()
	}
}

// Log returns the ends of an agent's last two logs, and the last thing that pmcd has logged about it.
func (l *Listing) Log(a Listed) string {
	marks := l.site.markLogs(l.pmcd, &plan{Name: a.Name, To: &configured{Entry: a.Entry}})
	text := logMarks{own: marks.own}.since()
	for _, log := range (logMarks{shared: marks.shared}).read(os.Open) {
		for _, line := range slices.Backward(strings.Split(log.gained, "\n")) {
			if strings.Contains(line, `"`+a.Name+`" agent`) {
				text += fmt.Sprintf("\nFrom %s:\n  %s", log.path, line)
				break
			}
		}
	}
	return strings.TrimSpace(text)
}

// Reach returns a connection to pmcd, and the domain of the named agent. It asks the agent nothing.
func (s *Site) Reach(ctx context.Context, name string) (c *pmcd.Client, domain int, err error) {
	conf, err := s.readConf()
	if err != nil {
		return nil, 0, err
	}
	e, listed := conf.Lookup(name)
	if !listed {
		return nil, 0, s.notInstalled(name)
	}
	d, err := s.dial(ctx, Options{})
	if err != nil {
		return nil, 0, err
	}
	return d.Client, e.Domain, nil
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
