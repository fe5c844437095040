package series

import (
	"errors"
	"fmt"
	"math"

	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/series/labelset"
	"github.com/pmdago/pmda/pcp"
)

// A Family is the series that share a name. Only Name is required, and it may be any text.
//
// A descriptor that was served never changes. So a family that comes back as another
// kind, with other units, or with its first labels is served under a second name.
type Family struct {
	Name  string    // as the data spells it
	Help  string    // what clients show as its help text
	Units pcp.Units // of its values; for a histogram, of what is observed

	_ struct{}
}

// A Label tells a series from the others of its family. Name and Value may be any text, and
// the order of a series' labels does not matter. One with an empty value counts as absent.
type Label struct{ Name, Value string }

// Buckets are all that a histogram has observed since it began. Counts has one member more than Bounds.
type Buckets struct {
	Bounds []float64 // the upper bounds, ascending; a bucket includes its bound
	Counts []uint64  // of each bucket alone, and lastly of all above the bounds
	Sum    float64   // of all the observations

	_ struct{}
}

// Gauge sets a value that may rise and fall. It is served as it is, even if it is not finite.
func (s *Set) Gauge(f Family, value float64, labels ...Label) error {
	return s.write(f, labels, nil, func(w *engine.Writer) { w.Sample(w.Metric(new(f.desc(pcp.Instant))), s.labels, engine.ValueOf(value)) })
}

// Counter sets a total that another program keeps. Clients show its rate, and take
// a fall for a restart of that program.
func (s *Set) Counter(f Family, total float64, labels ...Label) error {
	return s.write(f, labels, nil, func(w *engine.Writer) { w.Sample(w.Metric(new(f.desc(pcp.Counter))), s.labels, engine.ValueOf(total)) })
}

// Add adds to a counter that the set keeps, which starts at 0. Under [Gather] it does
// so at each call of read. The amount must be finite and not negative.
func (s *Set) Add(f Family, amount float64, labels ...Label) error {
	var invalid error
	if amount < 0 || math.IsNaN(amount) || math.IsInf(amount, 0) {
		invalid = fmt.Errorf("%v cannot be added to a counter", amount)
	}
	return s.write(f, labels, invalid, func(w *engine.Writer) { w.Add(w.Metric(new(f.desc(pcp.Counter))), s.labels, amount) })
}

// Histogram sets a histogram that another program keeps. It is served as NAME.count,
// NAME.sum and NAME.bucket, which is cumulative and has the label "le", with the
// percentiles and totals that [pmda.Histogram.Source] describes. Its bounds may change.
func (s *Set) Histogram(f Family, b Buckets, labels ...Label) error {
	return s.write(f, labels, b.check(), func(w *engine.Writer) {
		d := f.desc(pcp.Counter)
		d.Variant, d.Suffix = "histogram", ".sum"
		sum := w.Metric(&d)
		d.Suffix, d.Type, d.Units = ".count", pcp.TypeUint64, pcp.Count
		count := w.Metric(&d)
		d.Suffix, d.Step = ".bucket", engine.Bound
		bucket := w.Metric(&d)
		if w.Refused != nil {
			return
		}
		w.Summarize(bucket, count, sum, f.Units)
		s.steps = histogram.Accumulate(s.steps[:0], b.Bounds, b.Counts, 0)
		engine.Steps(w, bucket, s.labels, s.steps)
		w.Sample(count, s.labels, engine.ValueOf(s.steps[len(s.steps)-1].Value))
		w.Sample(sum, s.labels, engine.ValueOf(b.Sum))
	})
}

func (b Buckets) check() error {
	if len(b.Counts) != len(b.Bounds)+1 {
		return fmt.Errorf("%d bounds need %d counts, not %d", len(b.Bounds), len(b.Bounds)+1, len(b.Counts))
	}
	for i, bound := range b.Bounds {
		if math.IsNaN(bound) || i > 0 && bound <= b.Bounds[i-1] {
			return fmt.Errorf("the bounds do not ascend at %v", bound)
		}
	}
	return nil
}

func (f Family) desc(sem pcp.Sem) engine.Desc {
	return engine.Desc{Family: f.Name, Help: f.Help, Type: pcp.TypeFloat64, Sem: sem, Units: f.Units}
}

var (
	errInvalid = errors.New("series: the Set is not from New, or from a call of Gather's function that is still running")
	errNoName  = errors.New("it has no name")
)

// write calls put with s.labels set, unless the value is invalid.
func (s *Set) write(f Family, labels []Label, invalid error, put func(*engine.Writer)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.snapshot
	if s.updated != nil {
		w = s.updated.Update()
		defer w.Done()
	}
	if w == nil {
		return errInvalid
	}
	s.labels = s.labels[:0]
	for _, l := range labels {
		if l.Value != "" {
			s.labels = append(s.labels, labelset.Label{Name: l.Name, Value: l.Value})
		}
	}
	labelset.Sort(s.labels)
	if f.Name == "" {
		invalid = errNoName
	}
	w.Refused = nil
	if w.Refuse(f.Name, invalid); invalid == nil {
		put(w)
	}
	if w.Refused != nil {
		return fmt.Errorf("series: %w", w.Refused)
	}
	return nil
}
