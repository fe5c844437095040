package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/internal/state/catalog"
)

// A plan takes the site from one agent of a name to another. Either may be absent.
// The exported fields are saved in the journal.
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

	newShapes []catalog.Metric
	warnings  []string
	manifest  *manifest.Manifest // of the arriving agent, if it has one
}

// A planner holds the site's files as it found them, and the plan so far.
type planner struct {
	*Site
	plan
	dir  string
	conf *pmcdconf.File
	ns   []pmns.Leaf
	old  installRecord // zero unless pmdactl has installed this name before
}

func (s *Site) newPlanner(name string) (p *planner, err error) {
	p = &planner{Site: s, plan: plan{Name: name}, dir: s.agentDir(name)}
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

func (p *planner) warnf(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

// planInstall plans for a, whose Domain is the built-in one. A domain other than 0 overrides that.
func (s *Site) planInstall(ctx context.Context, a agentdir.Agent, domain int, o Options) (*plan, error) {
	p, err := s.newPlanner(a.Name)
	if err != nil {
		return nil, err
	}
	rec := &installRecord{Version: 1, BuiltInDomain: a.Domain, Roots: a.Roots, Dirs: p.old.Dirs, dir: p.dir}
	if domain == 0 && p.old.exists() && !p.installedByOthers() && (p.old.BuiltInDomain == a.Domain || p.old.BuiltInDomain == 0 || a.Domain == 0) {
		domain = max(0, p.oldDomain()) // An upgrade keeps the domain that archives know.
	}
	a.Domain = cmp.Or(domain, a.Domain)
	rec.Domain = a.Domain
	if err := a.Validate(); err != nil {
		return nil, err
	}
	if err := p.checkClashes(a, o.Force); err != nil {
		return nil, err
	}
	if rec.Replaced = p.old.Replaced; p.installedByOthers() {
		rec.Replaced = &replaced{Line: p.conf.Line(p.Name), Namespace: pmns.Format(p.From.Leaves)}
	}
	withArgs, err := p.planManifest(a, rec)
	if err != nil {
		return nil, err
	}
	entry, err := p.placeFiles(withArgs, rec)
	if err != nil {
		return nil, err
	}
	p.To = rec.agent(entry, a.Leaves())
	if err := errors.Join(p.setNames(p.To.Leaves), p.setLine(rec.Line)); err != nil {
		return nil, err
	}
	p.planIDs()
	if err := p.compareMetrics(ctx, a, o); err != nil {
		return nil, err
	}
	if err := p.planMarkers(o.Force); err != nil {
		return nil, err
	}
	if err := p.planRecording(ctx, a.Inventory, o.Record); err != nil {
		return nil, err
	}
	p.addWarnings(a)
	return &p.plan, nil
}

// setLine plans the agent's line of pmcd.conf, or with "" its absence.
func (p *planner) setLine(line string) error {
	text, err := p.conf.With(p.Name, line)
	// This is kept even if it changes nothing, as the line is taken out for a while to restart the agent.
	p.Changes = append(p.Changes, edit.Change{Path: p.confPath, Before: edit.Text(p.conf.String()), After: edit.Text(text)})
	return err
}
