// Package view samples an agent and shows what it finds: as text, as JSON, or
// live on a terminal. Whatever an agent sent is escaped before it is shown.
package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/retry"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// A Snapshot is the outcome of one fetch.
type Snapshot struct {
	Time    time.Time
	Took    time.Duration
	Metrics []Metric

	names map[pcp.PMID]string // of all metrics, for the parameters of events
}

// A Metric is one metric with its values, or with the reason for having none.
type Metric struct {
	pmcd.Metric
	Described      bool
	Help, LongHelp string
	Labels         pcp.Labels
	Values         []Value
}

// A Value is the value of one instance.
type Value struct {
	Instance pcp.Instance // nameless if the metric has a single value
	Value    pcp.Value
	Labels   pcp.Labels // the instance's own
}

// pending reports whether every metric says to try again.
func (s *Snapshot) pending() bool {
	return len(s.Metrics) > 0 && !slices.ContainsFunc(s.Metrics, func(m Metric) bool { return !errors.Is(m.Err, pcp.ErrAgain) })
}

// A Sampler fetches the metrics that a filter selects, following changes of
// names. It is not safe for concurrent use.
type Sampler struct {
	Client *pmcd.Client
	Filter Filter
	Help   bool // wanted even if the filter does not need it
	Labels bool // likewise

	selected []Metric
	names    map[pcp.PMID]string // nil while selected is stale
}

// Unmatched returns the first of the filter's names that no metric has, as of
// the latest sample.
func (s *Sampler) Unmatched() (pattern string, found bool) {
	for _, pattern := range s.Filter.Names {
		if !slices.ContainsFunc(s.selected, func(m Metric) bool { return nameMatches(pattern, m.Name) }) {
			return pattern, true
		}
	}
	return "", false
}

func (s *Sampler) wantsLabels() bool { return s.Labels || len(s.Filter.Labels) > 0 }

func (s *Sampler) describe(ctx context.Context) error {
	all, err := s.Client.Metrics(ctx, "")
	if err != nil {
		return err
	}
	s.selected, s.names = nil, make(map[pcp.PMID]string, len(all))
	for _, listed := range all {
		s.names[listed.Desc.PMID] = listed.Name
		if !s.Filter.matchesName(listed.Name) {
			continue
		}
		m := Metric{Metric: listed, Described: listed.Err == nil}
		if m.Described && (s.Help || s.Filter.Text != "") {
			m.Help, m.LongHelp, err = s.Client.Help(ctx, pcp.Subject{Level: pcp.LevelMetric, PMID: m.Desc.PMID})
		}
		if m.Described && s.wantsLabels() && !pmcd.IsDrop(err) {
			m.Labels, err = s.Client.MetricLabels(ctx, m.Desc)
		}
		if pmcd.IsDrop(err) {
			return fmt.Errorf("describing %s: %w", m.Name, err)
		}
		if s.Filter.matchesText(m) {
			s.selected = append(s.selected, m)
		}
	}
	return nil
}

// Sample fetches once. A metric's failure is no error.
func (s *Sampler) Sample(ctx context.Context) (*Snapshot, error) {
	if stale := s.Client.Changes() != 0; stale || s.names == nil || !slices.ContainsFunc(s.selected, fetchable) {
		if err := s.describe(ctx); err != nil {
			return nil, err
		}
	}
	// Aliases share a fetch, since a fetch uses events up.
	vectors := map[pcp.PMID]*pdu.Vector{}
	var ids []pcp.PMID
	for _, m := range s.selected {
		if _, asked := vectors[m.Desc.PMID]; !asked && fetchable(m) {
			vectors[m.Desc.PMID], ids = nil, append(ids, m.Desc.PMID)
		}
	}
	start := time.Now()
	result, err := s.Client.Fetch(ctx, ids...)
	if err != nil {
		return nil, err
	}
	snapshot := &Snapshot{Time: time.Now(), Took: time.Since(start), names: s.names}
	for _, v := range result.Vectors {
		vectors[v.PMID] = v
	}
	indoms := map[pcp.InDomID]*inDom{pcp.NullInDom: {}}
	for _, m := range s.selected {
		if fetchable(m) {
			if err := s.fill(ctx, &m, vectors[m.Desc.PMID], indoms); err != nil {
				return nil, err
			}
		}
		if s.keepLabelled(&m) {
			snapshot.Metrics = append(snapshot.Metrics, m)
		}
	}
	return snapshot, nil
}

// SampleWhenReady is Sample, repeated for at most limit while every metric says
// to try again.
func (s *Sampler) SampleWhenReady(ctx context.Context, limit time.Duration) (snapshot *Snapshot, err error) {
	retry.Until(ctx, limit, func() bool {
		snapshot, err = s.Sample(ctx)
		return err != nil || !snapshot.pending()
	})
	return snapshot, cmp.Or(context.Cause(ctx), err)
}

func fetchable(m Metric) bool { return m.Described && m.Desc.Type != pcp.TypeUnsupported }

type inDom struct {
	names  map[int32]string
	labels map[int32]pcp.Labels
}

func (s *Sampler) fill(ctx context.Context, m *Metric, v *pdu.Vector, indoms map[pcp.InDomID]*inDom) (err error) {
	if v.Code < 0 {
		m.Err = v.Code
		return nil
	}
	var samples []pcp.Sample
	if samples, m.Err = v.Samples(m.Desc.Type); len(samples) == 0 {
		return nil
	}
	if indoms[m.Desc.InDom] == nil {
		if indoms[m.Desc.InDom], err = s.list(ctx, m.Desc.InDom); err != nil {
			return fmt.Errorf("listing the instances of %s: %w", m.Name, err)
		}
	}
	indom := indoms[m.Desc.InDom]
	for _, sample := range samples {
		name, listed := indom.names[sample.Instance]
		if !listed && m.Desc.InDom != pcp.NullInDom {
			name = fmt.Sprintf("(instance %d)", sample.Instance)
		}
		m.Values = append(m.Values, Value{pcp.Instance{ID: sample.Instance, Name: name}, sample.Value, indom.labels[sample.Instance]})
	}
	return nil
}

// list returns the names and labels of instances. Those that the agent refuses to give are left empty.
func (s *Sampler) list(ctx context.Context, id pcp.InDomID) (*inDom, error) {
	instances, err := s.Client.Instances(ctx, id)
	indom := &inDom{names: make(map[int32]string, len(instances))}
	for _, inst := range instances {
		indom.names[inst.ID] = inst.Name
	}
	if s.wantsLabels() && err == nil {
		indom.labels, err = s.Client.InstanceLabels(ctx, id)
	}
	if pmcd.IsDrop(err) {
		return nil, err
	}
	return indom, nil
}

// keepLabelled drops the values that the filter's labels rule out, and reports
// whether anything of m is left.
func (s *Sampler) keepLabelled(m *Metric) bool {
	if len(s.Filter.Labels) == 0 || len(m.Values) == 0 {
		return s.Filter.matchesLabels(m.Labels)
	}
	m.Values = slices.DeleteFunc(m.Values, func(v Value) bool {
		return !s.Filter.matchesLabels(pmcd.MergeLabels(m.Labels, v.Labels))
	})
	return len(m.Values) > 0
}
