package pmda

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/registry"
	"github.com/pmdago/pmda/pcp"
)

// A histogramSource has two parts, because the buckets have an instance domain of
// their own.
type histogramSource struct {
	name            string
	hasHistogram    bool
	totals, buckets Source
}

func (s *histogramSource) callbackLock() *guard.Lock { return s.totals.callbackLock() }

func (s *histogramSource) declare(r *Registry) (*registry.Source, error) {
	if !s.hasHistogram {
		return nil, fmt.Errorf("metric %q: its Histogram, or the function that finds it, is nil", s.name)
	}
	src, err := s.totals.declare(r)
	if err == nil {
		src.Companion, err = s.buckets.declare(r)
	}
	return src, err
}

// A histogramRow is a Histogram as one request sees it.
type histogramRow struct {
	histogram.Snapshot
	name        []string // of its row in a Map, if it has one
	bucketNames []string
}

func newHistogramRow(h *Histogram, name ...string) histogramRow {
	buckets := h.load()
	return histogramRow{buckets.Snapshot(), name, buckets.Names(name...)}
}

func totalColumns(m Metric) []Column[histogramRow] {
	sum := histogramPart(m, 1, "sum", "sum of the observations")
	sum.Sem, sum.Units = cmp.Or(m.Sem, pcp.Counter), m.Units
	return []Column[histogramRow]{
		Col(histogramPart(m, 0, "count", "observations"), func(r histogramRow) uint64 { return r.Count }),
		Col(sum, func(r histogramRow) float64 { return r.Sum }),
	}
}

func bucketTable(m Metric, expire time.Duration, read func(context.Context) ([]histogramRow, error)) Source {
	bucket := histogramPart(m, 2, "bucket", "observations above LOW, up to HIGH")
	return &Table[uint64]{
		InDom:   &InDom{Name: bucket.Name, Help: "the buckets of " + m.Name, Expire: expire},
		Columns: []Column[uint64]{Col(bucket, func(count uint64) uint64 { return count })},
		Collect: func(ctx context.Context, out *Rows[uint64]) error {
			rows, err := read(ctx)
			for _, row := range rows {
				for i, count := range row.Counts {
					if row.name != nil {
						out.LabelNext(pcp.NewLabel("row", row.name[0]))
					}
					out.Add(row.bucketNames[i], count)
				}
			}
			return err
		},
	}
}

// histogramPart derives the i'th of a histogram's counters from m.
func histogramPart(m Metric, i int, suffix, meaning string) Metric {
	part := m
	part.Name, part.Sem, part.Units, part.Aliases = m.Name+"."+suffix, pcp.Counter, pcp.Count, nil
	for _, alias := range m.Aliases {
		part.Aliases = append(part.Aliases, alias+"."+suffix)
	}
	if m.ID.fixed {
		part.ID.item += i
	}
	part.Help = meaning
	if m.Help != "" {
		oneLine, _, _ := strings.Cut(m.Help, "\n")
		part.Help = oneLine + ": " + meaning + m.Help[len(oneLine):]
	}
	return part
}
