package install

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmlogger"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/upgrade"
	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

// A metricsPlan is what an install knows of how the agent's metrics change.
//
// Trial runs show most of that before anything is touched. The rest shows once
// the new agent runs under pmcd, so the comparison is then made again.
type metricsPlan struct {
	Old          *check.Schema `json:"old,omitempty"`     // nil if none is installed, or its metrics are unknown
	Rules        []byte        `json:"rules,omitempty"`   // the rewrite rules before this install
	ShippedRules []byte        `json:"shipped,omitempty"` // those that came with the new agent
	AllowChanges bool          `json:"allowChanges,omitempty"`

	// Compared means that both versions' metrics were known beforehand. The lists are empty otherwise.
	Compared bool     `json:"compared,omitempty"`
	Removed  []string `json:"removed,omitempty"`
	Changed  []string `json:"changed,omitempty"` // with or without loss
	Unseen   []string `json:"unseen,omitempty"`  // served by the old agent, but in no trial run

	expected map[string]check.SchemaMetric // the new agent's metrics, as they were compared
}

func (s *Site) rulesPath(name string) string { return upgrade.RulesPath(s.get("PCP_VAR_DIR"), name) }

// compareMetrics prints how the metrics of a differ from the installed ones, and
// plans the rewrite rules. It refuses changes that archives cannot follow.
func (p *planner) compareMetrics(ctx context.Context, a agentdir.Agent) error {
	rules, err := edit.Read(p.rulesPath(p.Name))
	installed, ours := p.installed()
	if err != nil || p.From == nil && !ours && !rules.Exists() && p.ShippedRules == nil && !isPackaged(a.Program) {
		return err
	}
	m := &metricsPlan{Rules: rules.Data, ShippedRules: p.ShippedRules, AllowChanges: p.AllowChanges}
	p.Metrics = m
	var running sync.WaitGroup // Each listing of a large agent takes seconds.
	running.Go(func() { m.Old = p.runningSchema(ctx) })
	next, dynamic, trialErr := p.trialSchema(ctx, a)
	running.Wait()
	// A trial that had to keep off the agent's addresses may have failed for that alone.
	if p.Restarts && trialErr != nil && ctx.Err() == nil && p.Occupied(a.Name, a.Program).IsZero() {
		return fmt.Errorf("%w\nThat was a trial run, so %s was left as it is. To restart it anyway, add --force", trialErr, a.Name)
	}

	// Only what a trial of the old agent shows can be missed in a trial of the new one.
	var oldTrial *check.Schema
	if ours && (installed.InPlace || m.Old == nil || next != nil && len(lacking(next, m.Old)) > 0) {
		oldTrial = p.installedSchema(ctx, installed)
	}
	if installed.InPlace && next != nil {
		m.Old = withDeclared(m.Old, oldTrial, dynamic)
	}
	m.Old = cmp.Or(m.Old, oldTrial)
	if isPackaged(a.Program) { // The program will be gone when the next version is compared.
		if err := p.Changes.Set(filepath.Join(p.dir, schemaName), edit.JSON(next)); err != nil {
			return err
		}
	}
	switch {
	case ctx.Err() != nil:
		return errInterrupted
	case m.Old == nil && (p.From != nil || ours):
		p.warnf("the metrics of the installed %s cannot be listed, so changes to them go unnoticed", p.Name)
	case trialErr != nil && p.Offline:
		p.warnf("changes to the metrics go unnoticed, as the trial run failed: %v", trialErr)
	case trialErr != nil:
		p.warnf("the metrics can be compared only once the new agent runs, as its trial run failed: %v", trialErr)
	}
	if next == nil {
		return nil
	}
	m.Compared = m.Old != nil
	p.planShapes(next, a.Inventory, p.AllowChanges)
	for _, atRunTime := range lacking(oldTrial, &check.Schema{Metrics: lacking(next, m.Old)}) {
		if p.mayServe(atRunTime.Name) {
			next.Metrics, m.Unseen = append(next.Metrics, atRunTime), append(m.Unseen, atRunTime.Name)
		}
	}
	c, err := m.compare(next)
	if err != nil {
		return fmt.Errorf("comparing the metrics, with %s: %w", p.rulesPath(p.Name), err)
	}
	c.Print(p.Out)
	p.warnOfCost(c)
	if err := p.acceptChanges(ctx, c); err != nil {
		return err
	}
	m.expected = byName(next)
	m.Removed, m.Changed = c.Names(upgrade.Removed), c.Names(upgrade.Lossless, upgrade.Refused)
	return nil
}

// runningSchema returns the metrics that pmcd now has of the departing agent, or nil.
func (p *planner) runningSchema(ctx context.Context) *check.Schema {
	if p.From == nil || p.Offline {
		return nil
	}
	d, err := p.dial(ctx, p.Timeout)
	if err != nil {
		return nil // If that matters, the run itself will say so.
	}
	defer d.Close()
	metrics, _ := d.describe(ctx, p.From) // An agent that is down has none.
	return schemaOf(metrics, p.From.Domain)
}

// mayServe reports whether the arriving agent could add a metric of that name at run time.
func (p *plan) mayServe(name string) bool {
	return slices.ContainsFunc(p.To.Leaves, func(l pmns.Leaf) bool { return l.Dynamic && ident.Within(name, l.Name) })
}

func (m *metricsPlan) compare(next *check.Schema) (*upgrade.Comparison, error) {
	return upgrade.Compare(upgrade.Input{Old: m.Old, New: next, Rules: m.Rules, Shipped: m.ShippedRules})
}

// acceptChanges adds the comparison's rules to the plan, unless a change is refused or the rules are not valid.
func (r *run) acceptChanges(ctx context.Context, c *upgrade.Comparison) error {
	if err := c.Err(); err != nil && !r.Metrics.AllowChanges {
		return fmt.Errorf("%w; or go ahead with --allow-changes", err)
	}
	path := r.rulesPath(r.Name)
	now, err := edit.Read(path)
	switch {
	case err != nil || bytes.Equal(now.Data, c.Rules):
		return err
	case c.Rules == nil:
		return r.Changes.Set(path, edit.Content{})
	}
	if err := upgrade.Validate(ctx, pmlogger.Tool(r.get, "pmlogrewrite"), nil, path, c); err != nil {
		return err
	}
	return r.Changes.Set(path, edit.Text(string(c.Rules)))
}

// warnOfCost says what refused changes will cost, if they are to go ahead.
func (r *run) warnOfCost(c *upgrade.Comparison) {
	if cost := c.Cost(); cost != "" && (c.Err() == nil || r.Metrics.AllowChanges) {
		r.warnf("%s", cost)
	}
}

// compareRecorded sees to it that the held loggers record no change that may yet be rolled back. If nothing
// changes for them, or nothing can be refused, the steps that take long on a large agent wait until they are released.
func (r *run) compareRecorded(ctx context.Context) error {
	if r.Metrics == nil || len(r.held) == 0 || r.Restarts {
		return nil
	}
	if len(r.Metrics.Changed) == 0 {
		metrics, err := r.pmcd.Describe(ctx, slices.DeleteFunc(slices.Clone(r.fetched.names), func(name string) bool {
			return !slices.ContainsFunc(r.held, func(l logger) bool { return l.records.Covers(name) })
		}))
		unexpected := func(m check.SchemaMetric) bool { return m != r.Metrics.expected[m.Name] }
		if err != nil || !slices.ContainsFunc(metricsOf(schemaOf(metrics, r.To.Domain)), unexpected) {
			return err
		}
	}
	if err := r.compareRunning(ctx); err != nil {
		return err
	}
	return r.writeGroups(ctx)
}

// compareRunning describes the new agent, and deals with the changes that no trial run showed.
func (r *run) compareRunning(ctx context.Context) (err error) {
	m := r.Metrics
	if r.pmcd == nil || r.described != nil || m == nil && r.Recording == nil {
		return nil
	}
	if r.described, err = r.pmcd.Describe(ctx, r.fetched.names); err != nil || m == nil {
		return err
	}
	next := schemaOf(r.described, r.To.Domain)
	if next == nil {
		return nil
	}
	for _, gone := range lacking(next, m.Old) {
		if _, foreseen := slices.BinarySearch(m.Removed, gone.Name); !foreseen && r.mayServe(gone.Name) {
			next.Metrics = append(next.Metrics, gone)
		}
	}
	c, err := m.compare(next)
	if err != nil {
		return err
	}
	if !slices.Equal(c.Names(upgrade.Lossless, upgrade.Refused), m.Changed) || !m.Compared && len(c.Changes) > 0 {
		r.printf("Under pmcd, the new agent shows these changes:")
		c.Print(r.Out)
		r.warnOfCost(c)
	}
	return r.amend(ctx, func() error { return r.acceptChanges(ctx, c) })
}

// schemaOf returns the described metrics of one domain, or nil if there are none.
func schemaOf(metrics []pmcd.Metric, domain int) *check.Schema {
	metrics = slices.DeleteFunc(slices.Clone(metrics), func(m pmcd.Metric) bool { return m.Err != nil || m.Desc.PMID.Domain() != domain })
	if len(metrics) == 0 {
		return nil
	}
	return check.NewSchema(metrics)
}

func metricsOf(s *check.Schema) []check.SchemaMetric {
	if s == nil {
		return nil
	}
	return s.Metrics
}

// byName indexes a schema, which may be nil.
func byName(s *check.Schema) map[string]check.SchemaMetric {
	metrics := map[string]check.SchemaMetric{}
	for _, m := range metricsOf(s) {
		metrics[m.Name] = m
	}
	return metrics
}

// lacking returns the metrics of old whose names next lacks.
func lacking(next, old *check.Schema) []check.SchemaMetric {
	has := byName(next)
	return slices.DeleteFunc(slices.Clone(metricsOf(old)), func(m check.SchemaMetric) bool { return has[m.Name].Name != "" })
}
