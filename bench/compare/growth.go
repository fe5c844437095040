package main

import (
	"github.com/pmdago/pmda/bench/internal/measure"
)

// growthFactor is how many times more instances the large agent has than the small one.
const growthFactor = 100

// withInstances returns r at another size.
func (r row) withInstances(n int) row {
	r.spec.Instances = max(1, n)
	return r
}

// timeGrowth compares the Go agent's time for each instance, at r's size and at a hundredth of it.
func timeGrowth(l *lab, large row) result {
	small := large.withInstances(large.spec.Instances / growthFactor)
	small.repeats *= growthFactor / 5
	seconds := runRounds(large.rounds, l.warmTimer(l.goAgent, large, (*session).fetch), l.warmTimer(l.goAgent, small, (*session).fetch))
	nLarge, nSmall := float64(large.spec.Instances), float64(small.spec.Instances)
	return result{
		Cells: cells{formatSeconds(measure.Median(seconds[1])/nSmall) + " → " + formatSeconds(measure.Median(seconds[0])/nLarge)},
		Ratio: measure.MedianRatio(seconds[0], seconds[1]) * nSmall / nLarge,
	}
}

// memoryGrowth does the same for peak memory, less that of an agent with one instance.
func memoryGrowth(l *lab, r row) result {
	base := l.peakOf(l.goAgent, r.withInstances(1))
	each := func(r row) float64 { return max(1, l.peakOf(l.goAgent, r)-base) / float64(r.spec.Instances) }
	small, large := each(r.withInstances(r.spec.Instances/growthFactor)), each(r)
	return result{Cells: cells{digits(small) + " B → " + digits(large) + " B"}, Ratio: large / small}
}
