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
func timeGrowth(l *lab, large row) (result, error) {
	small := large.withInstances(large.spec.Instances / growthFactor)
	small.repeats *= growthFactor / 5
	var timers []turnTimer
	for _, r := range []row{large, small} {
		c, err := l.warmTimer(l.goAgent, r, (*session).fetch)
		if err != nil {
			return result{}, err
		}
		timers = append(timers, c)
	}
	seconds, err := runRounds(large.rounds, timers)
	if err != nil {
		return result{}, err
	}
	nLarge, nSmall := float64(large.spec.Instances), float64(small.spec.Instances)
	return result{
		Cells: cells{formatSeconds(measure.Median(seconds[1])/nSmall) + " → " + formatSeconds(measure.Median(seconds[0])/nLarge)},
		Ratio: measure.MedianRatio(seconds[0], seconds[1]) * nSmall / nLarge,
	}, nil
}

// memoryGrowth does the same for peak memory, less that of an agent with one instance.
func memoryGrowth(l *lab, large row) (result, error) {
	base, err := l.peakOf(l.goAgent, large.withInstances(1))
	if err != nil {
		return result{}, err
	}
	var each []float64
	for _, r := range []row{large.withInstances(large.spec.Instances / growthFactor), large} {
		peak, err := l.peakOf(l.goAgent, r)
		if err != nil {
			return result{}, err
		}
		each = append(each, max(1, peak-base)/float64(r.spec.Instances))
	}
	return result{Cells: cells{digits(each[0]) + " B → " + digits(each[1]) + " B"}, Ratio: each[1] / each[0]}, nil
}
