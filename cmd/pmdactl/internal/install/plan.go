package install

import (
	"cmp"
	"context"
	"errors"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/internal/state/catalog"
)

// A plan takes the site from one agent of a name to another. Either may be absent.
// It is saved in the journal.
type plan struct {
	Name     string    `json:"name"`
	Removal  bool      `json:"removal,omitempty"`
	Restarts bool      `json:"restart,omitempty"`
	From     *Agent    `json:"from,omitempty"`
	To       *Agent    `json:"to,omitempty"`
	Changes  edit.List `json:"changes"`

	Metrics   *metricsPlan     `json:"metrics,omitempty"`   // nil if there is nothing to compare with
	MoveIDs   bool             `json:"moveIDs,omitempty"`   // the saved ids follow the agent to its new domain
	OldShapes []catalog.Metric `json:"oldShapes,omitempty"` // the saved descriptors that the plan changes
	Recording *recordingPlan   `json:"recording,omitempty"` // nil if the agent neither was nor will be recorded

}

// A planner is a run that is being planned, with the site's files as it found them.
type planner struct {
	run

	dir  string
	conf *pmcdconf.File
	ns   []pmns.Leaf
	old  installRecord // zero unless pmdactl has installed this name before
}

func (s *Site) newPlanner(name string, o Options) (p *planner, err error) {
	p = &planner{run: run{Site: s, plan: &plan{Name: name}, Options: o}, dir: s.agentDir(name)}
	if p.conf, p.ns, err = s.readFiles(); err != nil {
		return nil, err
	}
	if p.old, err = s.readRecord(name); err != nil {
		return nil, err
	}
	if e, ok := p.conf.Lookup(name); ok {
		p.From = p.old.agent(e, pmns.In(p.ns, e.Domain))
	}
	return p, nil
}

// installedByOthers reports whether pmcd.conf has an agent of this name that pmdactl did not put there.
func (p *planner) installedByOthers() bool { return p.From != nil && !p.From.Managed }

// holder returns the name of any other agent that has the domain.
func (p *planner) holder(domain int) string {
	for _, e := range p.conf.Entries() {
		if e.Domain == domain && e.Name != p.Name {
			return e.Name
		}
	}
	return ""
}

// oldDomain returns the domain that the agent of this name gives up, or -1.
func (p *planner) oldDomain() int {
	switch {
	case p.From != nil:
		return p.From.Domain
	case p.old.exists() && p.holder(p.old.Domain) == "":
		return p.old.Domain // Its line is gone, but its names may not be.
	}
	return -1
}

// planInstall plans for a, whose Domain is the built-in one. A domain other than 0 overrides that.
func (p *planner) planInstall(ctx context.Context, a agentdir.Agent, domain int) error {
	rec := &installRecord{Version: 1, BuiltInDomain: a.Domain, Roots: a.Roots, Dirs: p.old.Dirs, dir: p.dir}
	if domain == 0 && p.old.exists() && !p.installedByOthers() && (p.old.BuiltInDomain == a.Domain || p.old.BuiltInDomain == 0 || a.Domain == 0) {
		domain = max(0, p.oldDomain()) // An upgrade keeps the domain that archives know.
	}
	a.Domain = cmp.Or(domain, a.Domain)
	rec.Domain = a.Domain
	if err := a.Validate(); err != nil {
		return err
	}
	if err := p.checkClashes(a, p.Force); err != nil {
		return err
	}
	if rec.Replaced = p.old.Replaced; p.installedByOthers() {
		rec.Replaced = &replaced{Line: p.conf.Line(p.Name), Namespace: pmns.Format(p.From.Leaves)}
	}
	withArgs, err := p.planManifest(a, rec)
	if err != nil {
		return err
	}
	entry, err := p.placeFiles(withArgs, rec)
	if err != nil {
		return err
	}
	p.To = rec.agent(entry, a.Leaves())
	if err := errors.Join(p.setNames(p.To.Leaves), p.setLine(rec.Line)); err != nil {
		return err
	}
	p.planIDs()
	if err := p.compareMetrics(ctx, a); err != nil {
		return err
	}
	if err := p.planMarkers(p.Force); err != nil {
		return err
	}
	if err := p.planRecording(ctx, a.Inventory); err != nil {
		return err
	}
	p.addWarnings(a)
	return nil
}

// setLine plans the agent's line of pmcd.conf, or with "" its absence.
func (p *planner) setLine(line string) error {
	text, err := p.conf.With(p.Name, line)
	// This is kept even if it changes nothing, as the line is taken out for a while to restart the agent.
	p.Changes = append(p.Changes, edit.Change{Path: p.confPath, Before: edit.Text(p.conf.String()), After: edit.Text(text)})
	return err
}
