package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/collect/fetched"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/refresh/poll"
	"github.com/pmdago/pmda/internal/refresh/trees"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// A Declaration is a copy of what one of an author's sources declared, made when it
// was registered. Its parts are registered and unregistered together.
type Declaration struct {
	Key     *guard.Lock // the same for every registration of the author's source
	Lock    *guard.Lock // under which the sources that are added will run
	Sources []*Source

	// Poller, if not nil, runs while it is registered and an agent serves it.
	Poller poll.Runner

	// These are set for a tree, which has no sources.
	Tree    *trees.Tree
	OnClose func() // may be nil
}

// A Source is the metrics that one call collects.
type Source struct {
	collect.Source
	Metrics []*Metric

	// Counting tells a hub whether the counters begin again with a new process.
	Counting pdu.Counting

	// These are set for a table.
	InDom *InDom
	Rows  Rows
	inDom *inDom // guarded by the registry's lock
}

// Add adds a source of the given metrics, which it checks and completes.
func (d *Declaration) Add(c collect.Collector, metrics ...Metric) (*Source, error) {
	s := &Source{Metrics: make([]*Metric, len(metrics))}
	s.Source = collect.Source{Collector: c, Guard: guard.New(metrics[0].Name, d.Lock), InDom: pcp.NullInDom}
	for i := range metrics {
		m := &metrics[i]
		m.source, m.Source, m.Column, s.Metrics[i] = s, &s.Source, i, m
		if err := m.normalize(); err != nil {
			return nil, m.Wrap(err)
		}
	}
	d.Sources = append(d.Sources, s)
	return s, nil
}

// Invalid returns the error for a fault in the declaration of s.
func (s *Source) Invalid(reason string) error { return s.Metrics[0].Wrap(errors.New(reason)) }

// HasLabels reports whether s declares any labels.
func (s *Source) HasLabels() bool {
	return s.InDom != nil && len(s.InDom.Labels) > 0 ||
		slices.ContainsFunc(s.Metrics, func(m *Metric) bool { return len(m.Labels) > 0 })
}

// Rows is the part of a table that does not depend on its row type.
type Rows interface {
	// Open connects the table to its instance domain, and Close disconnects it.
	Open(*instcache.Cache, *fetched.History, *ratelog.Log)
	Close()

	// JustFetched reports whether a client wants the names that go with its last values.
	JustFetched(*client.Client) bool

	// List and Labels collect the rows, which brings the cache up to date. The labels
	// of a row are valid only until add returns.
	List(context.Context) error
	Labels(ctx context.Context, add func(id int32, labels pcp.Labels)) error
}

// A Metric is one metric of a source.
type Metric struct {
	collect.Metric
	Help    string
	Sem     pcp.Sem
	Units   pcp.Units
	Labels  pcp.Labels // guarded by the registry's lock once registered
	Aliases []string
	Store   Storer

	PerProcess bool // whatever its source's Counting

	Pinned        bool // the author chose Cluster and Item
	Cluster, Item int

	source *Source

	// The registry's lock guards the fields below.
	order      uint64   // of registration, which is how names are listed
	pmid       pcp.PMID // without the domain; set at once if pinned, else when the registry is attached
	catalogued bool
}

// A Storer takes the values that clients store in a metric. With no Apply, the
// metric is read-only.
type Storer struct {
	Check, Apply StoreFunc
	AuthorChecks bool // Check does more than test the value's type
}

// A StoreFunc checks or applies one value.
type StoreFunc func(ctx context.Context, instance pcp.Instance, value pcp.Value) error

// Wrap returns err with the metric's name before it.
func (m *Metric) Wrap(err error) error { return fmt.Errorf("metric %q: %w", m.Name, err) }

func (m *Metric) names() []string { return append([]string{m.Name}, m.Aliases...) }

// normalize checks what concerns m alone, fills in defaults, and copies the
// author's slices.
func (m *Metric) normalize() error {
	m.Aliases, m.Labels = slices.Clone(m.Aliases), slices.Clone(m.Labels)
	if m.Store.AuthorChecks && m.Store.Apply == nil {
		return errors.New("it has CheckStore but no OnStore")
	}
	switch m.Sem {
	case 0:
		m.Sem = pcp.Instant
	case pcp.Counter, pcp.Instant, pcp.Discrete:
	default:
		return fmt.Errorf("unknown %v", m.Sem)
	}
	if m.Sem == pcp.Counter && (m.Type < pcp.TypeInt32 || m.Type > pcp.TypeFloat64) {
		return fmt.Errorf("a counter must be a number, not of type %v", m.Type)
	}
	if m.Cluster < 0 || m.Cluster > pcp.MaxCluster || m.Item < 0 || m.Item > pcp.MaxItem {
		return fmt.Errorf("id %d.%d is out of range: clusters run to %d and items to %d", m.Cluster, m.Item, pcp.MaxCluster, pcp.MaxItem)
	}
	return m.Labels.Validate()
}

// desc returns m's descriptor, with ids that lack the domain.
func (m *Metric) desc() pcp.Desc {
	desc := pcp.Desc{PMID: m.pmid, Type: m.Type, InDom: pcp.NullInDom, Sem: m.Sem, Units: m.Units}
	if d := m.source.inDom; d != nil {
		desc.InDom = pcp.NewInDomID(0, d.serial)
	}
	return desc
}

// An InDom is a copy of the declaration of an instance domain.
type InDom struct {
	// Origin points into the author's declaration. Tables share a domain only if
	// they have the same one.
	Origin *string

	Name, Help string
	Labels     pcp.Labels
	Pinned     bool // the author chose Serial
	Serial     int
	Expire     time.Duration
	Numbered   bool
	Verbatim   bool
	Seed       []pcp.Instance
}

func (d *InDom) validate() error {
	if d.Name == "" {
		return errors.New("its instance domain has no name")
	}
	if d.Serial < 0 || d.Serial > pcp.MaxSerial {
		return fmt.Errorf("instance domain %q: serial %d is outside 0 to %d", d.Name, d.Serial, pcp.MaxSerial)
	}
	if err := d.Labels.Validate(); err != nil {
		return fmt.Errorf("instance domain %q: %w", d.Name, err)
	}
	return nil
}
