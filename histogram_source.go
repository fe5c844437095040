package pmda

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/pmdago/pmda/internal/collect/fields"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A histogramSource serves histograms as one family of metrics. It has several
// parts, because they have different instances.
type histogramSource struct {
	metric Metric
	single bool   // there is at most one histogram, which has no name
	inDom  *InDom // otherwise

	// list returns the histograms. It is called once for each request.
	list func(context.Context) ([]namedHistogram, error)

	summary histogram.Summary
	sourceLock
}

// A namedHistogram is one series of a histogramSource.
type namedHistogram struct {
	name   string
	labels pcp.Labels
	origin fields.Origin // of a row that shares its instance with a table's
	*Histogram
}

// A histogramReading is all the series as one request finds them.
type histogramReading struct {
	named  []namedHistogram
	series []histogram.Series
	view   *histogram.View
}

// A histogramRow is one series of a reading. The tables here have pointers for rows,
// so that every agent's program holds their generic code only once.
type histogramRow struct {
	*histogramReading
	i int
}

func (s *histogramSource) read(ctx context.Context) (*histogramReading, error) {
	named, err := s.list(ctx)
	if err != nil {
		return nil, err
	}
	r := &histogramReading{named: named, series: make([]histogram.Series, len(named))}
	for i, h := range named {
		r.series[i] = h.load().Series()
	}
	r.view = s.summary.View(client.From(ctx), time.Now(), r.series)
	return r, nil
}

func (s *histogramSource) declare(d declaration) error {
	if s.list == nil {
		return fmt.Errorf("metric %q: its Histogram, or the function that finds it, is nil", s.metric.Name)
	}
	read := OncePerFetch(s.read)
	each, all, ranges := s.columns()
	for _, part := range []Source{
		s.seriesSource(read, each), s.bucketTable(read), &Group[*histogramReading]{Collect: read, Columns: all}, s.rangeTable(read, ranges),
	} {
		if err := part.declare(d); err != nil {
			return err
		}
		d.Sources[len(d.Sources)-1].Counting = pdu.Own
	}
	return nil
}

// columns returns the metrics of each series and those of all together, and what
// to call the buckets of all together.
func (s *histogramSource) columns() (each []Column[*histogramRow], all []Column[*histogramReading], ranges Metric) {
	sum := s.counter(1, ".sum", "sum of the observations")
	sum.Sem, sum.Units = cmp.Or(s.metric.Sem, pcp.Counter), s.metric.Units
	exists := func(r *histogramRow) bool { return r.i < len(r.series) }
	each = []Column[*histogramRow]{
		Col(s.counter(0, ".count", "observations"), func(r *histogramRow) uint64 { return uint64(r.series[r.i].Count()) }).When(exists),
		Col(sum, func(r *histogramRow) float64 { return r.series[r.i].Sum }).When(exists),
	}
	for _, p := range histogram.Parts {
		m := s.part(p.Suffix)
		m.Help, m.Sem, m.Units = p.Help(m.Help), p.Sem, p.Units(m.Units)
		if p.PerClient() && m.Allow == nil {
			m.Allow = func(*Client) bool { return true } // Clients share no reading of such a metric.
		}
		switch p.Kind {
		case histogram.Percentile:
			each = append(each, OptionalCol(m, func(r *histogramRow) (float64, bool) { return r.view.Percentile(p, r.i) }).When(exists))
		case histogram.AllPercentile:
			all = append(all, OptionalCol(m, func(r *histogramReading) (float64, bool) { return r.view.AllPercentile(p) }))
		case histogram.AllCount:
			all = append(all, Col(m, func(r *histogramReading) uint64 { return histogram.Whole(r.view.Total().Count()) }))
		case histogram.AllSum:
			m.Sem = sum.Sem
			all = append(all, Col(m, func(r *histogramReading) float64 { return r.view.Total().Sum }))
		case histogram.AllBucket:
			ranges = m
		}
	}
	return each, all, ranges
}

// part returns the metric whose names have a suffix. Its id is automatic.
func (s *histogramSource) part(suffix string) Metric {
	m := s.metric
	m.Name, m.ID, m.Aliases = m.Name+suffix, ID{}, nil
	for _, alias := range s.metric.Aliases {
		m.Aliases = append(m.Aliases, alias+suffix)
	}
	return m
}

// counter returns the i'th of the three parts that take pinned ids.
func (s *histogramSource) counter(i int, suffix, meaning string) Metric {
	m := s.part(suffix)
	m.Help, m.Sem, m.Units = histogram.Help(m.Help, meaning), pcp.Counter, pcp.Count
	if id := s.metric.ID; id.fixed {
		m.ID = FixedID(id.cluster, id.item+i)
	}
	return m
}

type readHistograms = func(context.Context) (*histogramReading, error)

func (s *histogramSource) seriesSource(read readHistograms, columns []Column[*histogramRow]) Source {
	if s.single {
		return &Group[*histogramRow]{Columns: columns, Collect: func(ctx context.Context) (*histogramRow, error) {
			r, err := read(ctx)
			return &histogramRow{r, 0}, err
		}}
	}
	return &Table[*histogramRow]{InDom: s.inDom, Columns: columns, Collect: func(ctx context.Context, rows *Rows[*histogramRow]) error {
		r, err := read(ctx)
		if err != nil {
			return err
		}
		row := &histogramRow{histogramReading: r}
		for i, h := range r.named {
			rows.LabelNext(h.labels...)
			switch row.i = i; {
			case h.origin.HasID:
				rows.AddID(h.origin.ID, h.origin.Name, row)
			case h.origin.Keyed:
				rows.AddKeyed(h.origin.Key, h.name, row)
			default:
				rows.Add(h.name, row)
			}
		}
		return nil
	}}
}

func (s *histogramSource) bucketTable(read readHistograms) Source {
	m := s.counter(2, ".bucket", "observations above LOW, up to HIGH")
	return s.countTable(m, read, func(r *histogramReading, add addCount) {
		prefixes := s.bucketPrefixes(r.named)
		for i, h := range r.named {
			labels := h.labels
			if labels == nil && !s.single {
				labels = pcp.Labels{pcp.NewLabel("row", h.name)}
			}
			for bucket, name := range h.load().Names(prefixes[i]) {
				add(name, labels, uint64(r.series[i].Counts[bucket]))
			}
		}
	})
}

func (s *histogramSource) rangeTable(read readHistograms, m Metric) Source {
	return s.countTable(m, read, func(r *histogramReading, add addCount) {
		for name, count := range r.view.Total().Ranges() {
			add(name, nil, count)
		}
	})
}

type addCount = func(instance string, labels pcp.Labels, count uint64)

// countTable returns a table of one counter, with an instance domain of its own.
func (s *histogramSource) countTable(m Metric, read readHistograms, list func(*histogramReading, addCount)) Source {
	return &Table[*uint64]{
		InDom:   &InDom{Name: m.Name, Help: "the buckets of " + s.metric.Name, Expire: cmp.Or(s.inDom, &InDom{}).Expire},
		Columns: []Column[*uint64]{Col(m, func(count *uint64) uint64 { return *count })},
		Collect: func(ctx context.Context, rows *Rows[*uint64]) error {
			r, err := read(ctx)
			if err != nil {
				return err
			}
			row := new(uint64)
			list(r, func(instance string, labels pcp.Labels, count uint64) {
				*row = count
				rows.LabelNext(labels...).Add(instance, row)
			})
			return nil
		},
	}
}

// PCP would stop comparing at a space, and its Grafana plugin would take a hyphen for
// that of the range. The rest of a row's name stays, as it may be escaped already.
var escapeRow = strings.NewReplacer(" ", "%20", "-", "%2D")

// bucketPrefixes returns what goes before the ranges of each series.
func (s *histogramSource) bucketPrefixes(named []namedHistogram) []string {
	prefixes := make([]string, len(named))
	if s.single {
		return prefixes
	}
	escaped := map[string]bool{} // the names that another could be spelled as
	for _, h := range named {
		if strings.Contains(h.name, "%2") {
			escaped[h.name] = true
		}
	}
	for i, h := range named {
		name := escapeRow.Replace(h.name)
		for name != h.name && escaped[name] {
			name += "%"
		}
		if name != h.name && len(escaped) > 0 {
			escaped[name] = true
		}
		prefixes[i] = name + "::"
	}
	return prefixes
}
