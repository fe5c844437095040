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

// A Family is the series that share a name. Only Name is required.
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

// Buckets are all that a histogram has observed.
type Buckets struct {
	Bounds []float64 // the upper bounds, ascending; a bucket includes its bound
	Counts []uint64  // of each bucket alone, and lastly of all above the bounds
	Sum    float64   // of all the observations

	_ struct{}
}

// Gauge sets a value that may rise and fall.
func (s *Set) Gauge(f Family, value float64, labels ...Label) error {
	return s.write(f, labels, func(w *engine.Writer) error { return s.sample(w, f.desc(pcp.Instant), value) })
}

// Counter sets a total that another program keeps. Clients show its rate.
func (s *Set) Counter(f Family, total float64, labels ...Label) error {
	return s.write(f, labels, func(w *engine.Writer) error { return s.sample(w, f.desc(pcp.Counter), total) })
}

// Add adds to a counter that the set keeps, which starts at 0. Under [Gather] it does
// so at each call of read. The amount must be finite and not negative.
func (s *Set) Add(f Family, amount float64, labels ...Label) error {
	return s.write(f, labels, func(w *engine.Writer) error {
		if amount < 0 || math.IsNaN(amount) || math.IsInf(amount, 0) {
			return fmt.Errorf("%v cannot be added to a counter", amount)
		}
		m, err := w.Metric(new(f.desc(pcp.Counter)))
		if err != nil {
			return err
		}
		return w.Add(m, s.labels, amount)
	})
}

// Histogram sets a histogram that another program keeps. It is served as NAME.count,
// NAME.sum and NAME.bucket, which is cumulative and has the label "le", with the
// percentiles and totals that [pmda.Histogram.Source] describes. Its bounds may change.
func (s *Set) Histogram(f Family, b Buckets, labels ...Label) error {
	return s.write(f, labels, func(w *engine.Writer) error {
		if err := b.check(); err != nil {
			return err
		}
		d := f.desc(pcp.Counter)
		d.Variant, d.Suffix = "histogram", ".sum"
		sum, sumErr := w.Metric(&d)
		d.Suffix, d.Type, d.Units = ".count", pcp.TypeUint64, pcp.Count
		count, countErr := w.Metric(&d)
		d.Suffix, d.Step = ".bucket", engine.Bound
		bucket, err := w.Metric(&d)
		if err = errors.Join(sumErr, countErr, err); err != nil {
			return err
		}
		w.Summarize(bucket, count, sum, f.Units)
		s.steps = histogram.Accumulate(s.steps[:0], b.Bounds, b.Counts, 0)
		if err := engine.Steps(w, bucket, s.labels, s.steps); err != nil {
			return err
		}
		all := s.steps[len(s.steps)-1].Value
		return errors.Join(w.Sample(count, s.labels, engine.ValueOf(all)), w.Sample(sum, s.labels, engine.ValueOf(b.Sum)))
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

func (s *Set) sample(w *engine.Writer, d engine.Desc, value float64) error {
	m, err := w.Metric(&d)
	if err != nil {
		return err
	}
	return w.Sample(m, s.labels, engine.ValueOf(value))
}

var (
	errInvalid = errors.New("series: the Set is not from New, or from a call of Gather's function that is still running")
	errNoName  = errors.New("it has no name")
)

// write calls put with s.labels set.
func (s *Set) write(f Family, labels []Label, put func(*engine.Writer) error) error {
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
	err := errNoName
	if f.Name != "" {
		err = put(w)
	}
	if w.Refuse(f.Name, err); err != nil {
		return fmt.Errorf("series: family %.200q: %w", f.Name, err)
	}
	return nil
}
