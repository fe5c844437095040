package recording

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// A Cost is what a part adds to an archive, before PCP compresses that.
type Cost struct {
	Values    int     // in each sample
	Megabytes float64 // in a day
}

// Size returns the megabytes as precisely as an estimate deserves.
func (c Cost) Size() string {
	switch {
	case c.Megabytes >= 10 || c.Megabytes == 0:
		return fmt.Sprintf("%.0f", c.Megabytes)
	case c.Megabytes < 0.01:
		return "0.01"
	}
	return fmt.Sprintf("%.2g", c.Megabytes)
}

// Costs fetches the selected metrics once, and returns the cost of each part.
// An archive holds a record as pmcd sends it, so the size of the reply tells.
func (s *Selection) Costs(ctx context.Context, c *pmcd.Client, defaultInterval time.Duration) ([]Cost, error) {
	const (
		idsPerFetch = 1000
		recordHead  = 24 // its length twice, its time, and its number of metrics
	)
	costs := make([]Cost, len(s.Parts))
	headed := map[time.Duration]bool{}
	for i, p := range s.Parts {
		bytes := 0
		if !headed[p.Interval] && len(p.Metrics) > 0 {
			bytes, headed[p.Interval] = recordHead, true
		}
		var ids []pcp.PMID
		for _, name := range p.Metrics {
			ids = append(ids, s.inv.Descs[name].PMID)
		}
		slices.Sort(ids)
		for ids := range slices.Chunk(slices.Compact(ids), idsPerFetch) { // A metric with several names is recorded once.
			result, err := c.Fetch(ctx, ids...)
			if err != nil {
				return nil, fmt.Errorf("fetching %s, to learn its size: %w", p.Name, err)
			}
			for _, v := range result.Vectors {
				costs[i].Values += len(v.Instances)
				bytes += v.Size()
			}
		}
		costs[i].Megabytes = float64(bytes) / 1e6 * float64(24*time.Hour) / float64(cmp.Or(p.Interval, defaultInterval))
	}
	return costs, nil
}
