package services

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/pcp"
)

const (
	// totalBytes is the memory that is counted for the total of one instance.
	totalBytes = 192

	// maxLeft is how many earlier runs' values are kept for each total, on average.
	maxLeft = 4
)

// A counter holds the totals of one metric. Its numbers are the bits of the metric's type.
type counter struct {
	typ   pcp.Type
	quota *quota.Quota
	rows  map[int32]*total

	// left has the last values of runs that have been taken over from.
	left map[runInstance]uint64

	// fell says that the last value to be compared across two runs had fallen.
	fell bool

	// isPublic says that a process has given the values to the hub, which has no credentials.
	isPublic bool

	// Until a run stops serving, values pass through and only a copy is kept.
	unread map[run]*pdu.Vector
}

type runInstance struct {
	run      run
	instance int32
}

// A total is what one instance of a counter has come to.
type total struct {
	sum, last uint64 // as served, and as run last gave it
	run       run
	seen      int64 // when, in Unix seconds
	mirrored  bool  // run went on from the value of the one before
}

func (t *totals) counter(desc pcp.Desc) *counter {
	c := t.counters[desc.PMID]
	if c == nil {
		c = &counter{
			typ: desc.Type, quota: t.quota.Child("", quota.Amount{}),
			rows: map[int32]*total{}, left: map[runInstance]uint64{}, unread: map[run]*pdu.Vector{},
		}
		t.counters[desc.PMID] = c
	}
	return c
}

// add counts a process's values, and returns the totals that clients are to see in their
// place. Under a profile, the process may have more instances than these.
func (t *totals) add(j *job, b *binding, own part) (part, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p, c := j.process, t.counter(b.metric.desc)
	c.isPublic = c.isPublic || j.aside
	if t.changedAt.IsZero() && len(c.rows) == 0 && j.profile.of(b.metric.inDom) == nil {
		return own, c.keepCopy(p.run, own)
	}
	t.settle(c)
	sums, now := &pdu.Vector{Data: make([]byte, 0, len(own.values.Data))}, time.Now().Unix()
	sums.Reset(b.metric.desc.PMID, c.typ)
	var fault error
	for i, id := range own.instances {
		sum, err := t.count(c, runInstance{p.run, id}, own.values.Number(i), b.counting, now)
		if sums.AddNumber(sum); err != nil {
			fault = err
		}
	}
	own.values = sums
	return own, fault
}

func (c *counter) keepCopy(r run, own part) error {
	kept := c.unread[r]
	if kept == nil {
		kept = new(pdu.Vector)
		c.unread[r] = kept
	}
	if err := c.quota.Take(quota.Amount{quota.Bytes: len(own.values.Data) - len(kept.Data)}); err != nil {
		return err
	}
	kept.Format, kept.Data, kept.Instances = own.values.Format, append(kept.Data[:0], own.values.Data...), own.instances
	return nil
}

// settle counts the values that have only been copied.
func (t *totals) settle(c *counter) {
	for r, kept := range c.unread {
		for i, id := range kept.Instances {
			_, _ = t.count(c, runInstance{r, id}, kept.Number(i), pdu.Unknown, time.Now().Unix()) // The next fetch meets the same limit.
		}
		c.quota.Release(quota.Amount{quota.Bytes: len(kept.Data)})
		delete(c.unread, r)
	}
}

// count adds what a run has counted since its last value, and returns the total.
func (t *totals) count(c *counter, key runInstance, value uint64, counting pdu.Counting, now int64) (uint64, error) {
	if f := c.float(value); f-f != 0 {
		return value, nil // It would spoil the total for good.
	}
	row := c.rows[key.instance]
	if row == nil {
		err := c.quota.Take(quota.Amount{quota.Bytes: totalBytes})
		if err == nil {
			c.rows[key.instance] = &total{sum: value, last: value, run: key.run, seen: now}
		}
		return value, err
	}
	from := row.last
	if row.run != key.run {
		if !t.serves(key.run) {
			c.countStandby(row, key, value, counting)
			return row.sum, nil
		}
		from = c.takeOver(row, key, value, counting, t.runs[key.run].wasRead)
	}
	row.sum, row.last, row.seen = c.advance(row.sum, from, value), value, now
	return row.sum, nil
}

// takeOver gives a row to another run, and returns the value from which that counts. A
// value that has not fallen is taken for another program's, which both runs only mirror.
// One that was missing when the run began goes by the metric's other instances.
func (c *counter) takeOver(row *total, key runInstance, value uint64, counting pdu.Counting, isLate bool) (from uint64) {
	from, returns := c.left[key]
	switch {
	case returns:
		delete(c.left, key)
	case counting != pdu.Own && key.run < row.run:
		from = value // What it counted before is in the total, or is too old to matter.
	case counting == pdu.Own || row.last == 0 || isLate && c.fell:
		row.mirrored = false
	default:
		row.mirrored, c.fell = value >= row.last, value < row.last
	}
	c.left[runInstance{row.run, key.instance}], row.run = row.last, key.run
	if row.mirrored {
		return row.last
	}
	return from
}

// countStandby adds what a run has counted since it was taken over from.
func (c *counter) countStandby(row *total, key runInstance, value uint64, counting pdu.Counting) {
	if from, known := c.left[key]; !row.mirrored && value >= from && (known || counting == pdu.Own || c.fell) {
		row.sum, c.left[key] = c.advance(row.sum, from, value), value
	}
}

// advance returns sum + (to - from). Integers wrap as the counter itself would.
func (c *counter) advance(sum, from, to uint64) uint64 {
	switch {
	case sum == from:
		return to
	case c.typ == pcp.TypeFloat64:
		return math.Float64bits(c.float(sum) + (c.float(to) - c.float(from)))
	case c.typ == pcp.TypeFloat32:
		return uint64(math.Float32bits(float32(c.float(sum) + (c.float(to) - c.float(from)))))
	}
	return sum + to - from
}

// float returns 0 if the counter has integers.
func (c *counter) float(bits uint64) float64 {
	switch c.typ {
	case pcp.TypeFloat32:
		return float64(math.Float32frombits(uint32(bits)))
	case pcp.TypeFloat64:
		return math.Float64frombits(bits)
	default:
		return 0
	}
}

// held returns the totals of the runs that have lately stopped serving, for the
// instances that no later run has yet. Only public ones go to a client that no process has allowed.
func (t *totals) held(desc pcp.Desc, allowed bool, wants func(int32) bool) *pdu.Vector {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.counters[desc.PMID]
	if c == nil || !allowed && !c.isPublic || time.Since(t.changedAt) > holdTotals {
		return nil
	}
	t.settle(c)
	var ids []int32
	since := time.Now().Add(-holdTotals).Unix()
	for id, row := range c.rows {
		if row.seen >= since && !row.mirrored && !t.serves(row.run) && wants(id) {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	slices.Sort(ids)
	held := new(pdu.Vector)
	held.Reset(desc.PMID, c.typ)
	for _, id := range ids {
		held.AddNumber(c.rows[id].sum)
	}
	held.Instances = ids
	return held
}

// appendHeld adds the held totals of a metric to the values that its processes gave.
func (t *totals) appendHeld(m *metric, result *pdu.Vector, allowed bool, profile Profile) {
	wants := profile.of(m.inDom)
	var given map[int32]bool
	held := t.held(m.desc, allowed, func(id int32) bool {
		if given == nil {
			given = make(map[int32]bool, len(result.Instances))
			for _, id := range result.Instances {
				given[id] = true
			}
		}
		return !given[id] && (wants == nil || wants(id))
	})
	if held != nil {
		result.Append(held, held.Instances)
	}
}

// sweepCounter forgets the totals of instances that have gone. One that
// holds nothing of an earlier run goes sooner.
func (t *totals) sweepCounter(c *counter, d *inDom) {
	for id, row := range c.rows {
		if age := time.Since(time.Unix(row.seen, 0)); age < holdTotals || age < keepTotals && (row.sum != row.last || !t.serves(row.run)) {
			continue
		}
		if entry, _ := d.cache.ByID(id); !entry.Active {
			delete(c.rows, id)
			c.quota.Release(quota.Amount{quota.Bytes: totalBytes})
		}
	}
}

// addUp puts totals in the place of the job's own counts. It needs the process's lock.
func (j *job) addUp() {
	p, t := j.process, j.process.service.totals
	for i, m := range j.metrics {
		var err error
		switch b := p.view.bindings[m]; {
		case b == nil || j.parts[i].values == nil:
		case b.isTotalled():
			j.parts[i], err = t.add(j, b, j.parts[i])
		case b.isBucket() && i+1 < len(j.metrics) && j.metrics[i+1] == p.view.histograms[b.histogram].sum:
			err = t.addHistogram(p, b, j.parts[i], j.parts[i+1])
		}
		if err != nil {
			p.tell(fmt.Sprintf("some counts will not outlast this process, as %v", err))
		}
	}
}
