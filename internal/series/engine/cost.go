package engine

import (
	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/quota"
)

// Roughly what a metric and a series take, apart from their text.
const (
	metricBytes = 4096
	seriesBytes = 200
)

func metricCost(d *Desc) quota.Amount {
	return quota.Amount{quota.Names: 1, quota.Bytes: metricBytes + len(d.Family) + len(d.Help)}
}

// seriesCost goes by the name, which is the same in all spellings of a series.
func seriesCost(text packed.Text) quota.Amount {
	return quota.Amount{quota.Series: 1, quota.Bytes: seriesBytes + len(text.Name())}
}

func (s *Set) take(cost quota.Amount) error {
	if s.Quota == nil {
		return nil
	}
	return s.Quota.Take(cost)
}

func (s *Set) release(cost quota.Amount) {
	if s.Quota != nil {
		s.Quota.Release(cost)
	}
}
