// Package engine is the inside of package series. It holds the metrics that another
// program defines, and serves them from a registry or to a [Reader]. The bridges,
// pmdaopenmetrics and the hub write to it directly, as they bring their own spelling of names.
//
// An embedded agent often cannot write PCP's state directory. So by default names and ids
// follow from the data alone, and not from the order in which it arrived.
package engine

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/series/index"
	"github.com/pmdago/pmda/pcp"
)

// A Set is the metrics of one program. It is filled either by snapshots or by
// updates, and never by both. It is safe for concurrent use.
type Set struct {
	prefix string
	quota  *quota.Quota

	writing sync.Mutex // held during a snapshot; taken before mu
	writer  Writer

	// mu guards what clients are served. Only the Writer changes that, and so it
	// reads it without the lock.
	mu      sync.RWMutex
	metrics map[Identity]*Metric
	version uint64 // counts changes to the metrics, and to whether each has labels
}

// NewSet returns an empty set, to be served below prefix. The limits are on names, series
// and their bytes. Each bucket is a series. Until a snapshot ends, the last one counts too.
func NewSet(prefix string, limits quota.Amount) *Set {
	s := &Set{prefix: prefix, quota: quota.New(prefix, limits), metrics: map[Identity]*Metric{}, version: 1}
	s.writer = Writer{set: s, added: map[Identity]*Metric{}, summaries: map[Identity]*histogram.Summary{}}
	return s
}

// Roughly what a metric and a series take, apart from their text.
const metricBytes, seriesBytes = 4096, 200

func metricCost(d *Desc) quota.Amount {
	return quota.Amount{quota.Names: 1, quota.Bytes: metricBytes + len(d.Family) + len(d.Help)}
}

// SeriesCost returns what a series counts as. It goes by the name, which is the same in all spellings of a series.
func SeriesCost(text packed.Text) quota.Amount {
	return quota.Amount{quota.Series: 1, quota.Bytes: seriesBytes + len(text.Name())}
}

// A Metric is the series of one Desc, for as long as that stays the same.
type Metric struct {
	Desc

	rows     index.Table[Row]
	texts    []string // what the values of a metric of strings refer to
	computed Computed // if set, it has the series, and there are no rows

	contents
	changes uint64 // counts the times that rows have come, gone or moved
	missing bool   // the last snapshot failed in part, and lacked it

	histogram *derivation    // set for a histogram's buckets, and for each of its parts
	part      histogram.Part // if it is Derived

	// Only the Writer uses these.
	written     uint32 // the Writer's time when it was last declared or written
	stagedTexts []string
}

// contents says what kinds of series a metric is serving.
type contents struct{ plain, labelled bool }

func (c *contents) note(text packed.Text) {
	if text.Name() == "" {
		c.plain = true
	} else {
		c.labelled = true
	}
}

// A Row is the state of one series.
type Row struct {
	value cell // empty until the series is served

	// In a snapshot, staged is the value to be committed, and only the Writer uses it. After
	// an update it is the Writer's stamp.
	staged cell
}

// A cell holds a Value, or is empty if it is zero. Values are masked with a secret, so
// that one in 2^64 looks empty. A flag would add a fifth to each row.
type cell uint64

var cellMask = cell(rand.Uint64())

func cellOf(v Value) cell { return cell(v) ^ cellMask }
func (c cell) get() Value { return Value(c ^ cellMask) }

// A Value is a number of any size, or refers to a string. Its metric's type says which.
type Value uint64

// ValueOf returns n as a Value.
func ValueOf[N histogram.Number](n N) Value {
	if f, isFloat := any(n).(float64); isFloat {
		return Value(math.Float64bits(f))
	}
	return Value(n)
}

// float returns a number of the given type as a float64.
func (v Value) float(t pcp.Type) float64 {
	switch t {
	case pcp.TypeFloat32, pcp.TypeFloat64:
		return math.Float64frombits(uint64(v))
	case pcp.TypeInt32, pcp.TypeInt64:
		return float64(int64(v))
	default:
		return float64(v)
	}
}

// A Listed is a metric as it was at one moment.
type Listed struct {
	*Metric
	contents
}

// Version returns a number that changes with the result of List, and is never 0.
func (s *Set) Version() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.version
}

// List returns the metrics in order, with those that are derived, and their version.
func (s *Set) List() (list []Listed, version uint64) {
	s.mu.RLock()
	for _, m := range s.metrics {
		list = append(list, Listed{m, m.contents})
		if m.histogram != nil {
			list = m.histogram.appendParts(list)
		}
	}
	version = s.version
	s.mu.RUnlock()
	slices.SortFunc(list, func(a, b Listed) int { return a.compare(&b.Desc) })
	return list, version
}

// settle removes the rows of m for which keep does not hold. It must leave the others a value.
// The lock must be held.
func (s *Set) settle(m *Metric, keep func(*Row) bool) {
	changed := false
	m.rows.DeleteFunc(func(text packed.Text, r *Row) bool {
		served := r.value != 0
		kept := keep(r)
		if changed = changed || !kept || !served; !kept {
			s.quota.Release(SeriesCost(text))
		}
		return !kept
	})
	if changed {
		m.changes++
	} else if m.contents != (contents{}) {
		return // Reading each name would cost a cache miss.
	}
	var now contents
	for text := range m.rows.All() {
		now.note(text)
	}
	if now != m.contents {
		m.contents = now
		s.version++
	}
}

// drop gives up all that m holds. The lock must be held.
func (s *Set) drop(m *Metric) {
	s.quota.Release(metricCost(&m.Desc))
	for text := range m.rows.All() {
		s.quota.Release(SeriesCost(text))
	}
	m.rows, m.changes, m.missing = index.Table[Row]{}, m.changes+1, false
	if id := m.Identity(); s.metrics[id] == m {
		delete(s.metrics, id)
		s.version++
	}
}
