package services

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/pmdago/pmda/pcp"
)

// Store passes values on to the processes that have their instances. As between
// agents, a store that spans processes may succeed in only some of them.
func (t *Table) Store(call Call, samples []pcp.Sample) error {
	metrics, processes, err := t.resolveStore(samples)
	if err != nil {
		return err
	}
	// Every instance is found before any value is set.
	own := make([][]pcp.Sample, len(processes))
	taken := make([][]bool, len(processes))
	errs := make([]error, len(processes))
	sideBySide(len(processes), func(i int) {
		p := processes[i]
		taken[i] = make([]bool, len(samples))
		errs[i] = p.storeStep(call, func(call Call) (err error) {
			own[i], err = p.ownSamples(call, metrics, samples, taken[i])
			return err
		})
	})
	for i := range samples {
		if !slices.ContainsFunc(taken, func(t []bool) bool { return t[i] }) {
			return cmp.Or(cmp.Or(errs...), error(pcp.ErrInstance))
		}
	}
	sideBySide(len(processes), func(i int) {
		if p := processes[i]; len(own[i]) == 0 {
			errs[i] = nil
		} else if errs[i] == nil {
			errs[i] = p.storeStep(call, func(call Call) error { return p.source.Store(call, own[i]) })
		}
	})
	return cmp.Or(errs...)
}

// storeStep waits even for a slow process, as a store must not be reported as failed
// merely to save time. A refused value is no fault of the service's.
func (p *Process) storeStep(call Call, work func(Call) error) (outcome error) {
	err := p.askAndWait(call, func(call Call) error {
		if outcome = work(call); errors.Is(outcome, ErrGone) || errors.Is(outcome, ErrLate) {
			return outcome
		}
		return nil
	})
	if errors.Is(err, ErrGone) {
		return pcp.ErrAgain
	}
	return cmp.Or(err, outcome)
}

func (t *Table) resolveStore(samples []pcp.Sample) (metrics []*metric, processes []*Process, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	seen := map[*service]bool{}
	for _, sample := range samples {
		m := t.metric(sample.PMID)
		switch {
		case m == nil:
			return nil, nil, pcp.ErrPMID
		case m.state != listed || len(m.service.serving) == 0:
			return nil, nil, pcp.ErrAgain
		case !seen[m.service]:
			seen[m.service], processes = true, append(processes, m.service.serving...)
		}
		metrics = append(metrics, m)
	}
	return metrics, processes, nil
}

// ownSamples returns the samples that are for this process, in its ids and types,
// and marks them as taken. It needs the process's lock.
func (p *Process) ownSamples(call Call, metrics []*metric, samples []pcp.Sample, taken []bool) (own []pcp.Sample, err error) {
	listed := map[*mapping]bool{}
	for i, sample := range samples {
		b := p.view.bindings[metrics[i]]
		if b == nil {
			continue
		}
		found := sample.Instance == pcp.NoInstance
		// A value for no instance, such as a filter for events, goes to every replica.
		if f := b.mapping; f != nil && (!found || b.own.InDom != pcp.NullInDom) {
			if !listed[f] {
				if listed[f], err = true, f.list(call); err != nil {
					return nil, err
				}
			}
			sample.Instance, found = f.listing.ownID(sample.Instance)
		}
		if !found {
			continue
		}
		if sample.Value, err = narrow(sample.Value, b.own.Type); err != nil {
			return nil, err
		}
		sample.PMID, taken[i] = b.own.PMID, true
		own = append(own, sample)
	}
	return own, nil
}

// narrow undoes the conversion of a value to its metric's older type, if nothing is lost.
func narrow(v pcp.Value, to pcp.Type) (pcp.Value, error) {
	f, isNumber := v.Float64()
	switch {
	case v.Type() == to || !isNumber:
		return v, nil
	case to == pcp.TypeInt32 && float64(int32(f)) == f:
		return pcp.ValueOf(int32(f)), nil
	case to == pcp.TypeUint32 && float64(uint32(f)) == f:
		return pcp.ValueOf(uint32(f)), nil
	case to == pcp.TypeFloat32 && float64(float32(f)) == f:
		return pcp.ValueOf(float32(f)), nil
	}
	return v, fmt.Errorf("the service now takes a %v: %w", to, pcp.ErrTrunc)
}
