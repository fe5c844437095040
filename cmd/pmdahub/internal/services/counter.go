package services

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/pcp"
)

const (
	// totalBytes is the memory that is counted for one total.
	totalBytes = 192

	// maxEarlier is how many runs a total remembers, unless more are still connected.
	maxEarlier = 4
)

// A counter holds the totals of one metric. Its numbers are the bits of the metric's type.
type counter struct {
	metric *metric
	quota  *quota.Quota
	rows   map[rowKey]*total

	// seems is what the last value to be compared across two runs has shown.
	seems pdu.Counting

	// isPublic says that a process has given the values to the hub, which has no credentials.
	isPublic bool

	// Until a run stops serving, values pass through and only a copy is kept.
	unread map[run]*pdu.Vector

	merged *mergedHistogram // nil unless the metric is x.all.bucket
}

// A rowKey is an instance, or else one replica's share of a histogram's sum or bucket. A bucket
// goes by its upper bound, since its instance changes when a new bound comes below that.
type rowKey struct {
	instance       int32
	replica, bound string
}

// A total is what one row of a counter has come to.
type total struct {
	sum      uint64
	last     runValue   // of the run that serves it, or last did
	earlier  []runValue // of those that have been taken over from
	seen     int64      // when, in Unix seconds
	mirrored bool       // the last run went on from the value of the one before
}

// A runValue is the last value that a run gave.
type runValue struct {
	run   run
	value uint64
}

func (t *totals) counter(m *metric) *counter {
	if t.counters[m] == nil {
		t.counters[m] = &counter{metric: m, quota: t.quota.Child("", quota.Amount{}), rows: map[rowKey]*total{}, unread: map[run]*pdu.Vector{}}
	}
	return t.counters[m]
}

// add counts a process's values, and returns the totals that clients are to see in their
// place. Under a profile, the process may have more instances than these.
func (t *totals) add(j *job, b *binding, own part) (_ part, fault error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p, c := j.process, t.counter(b.metric)
	c.isPublic = c.isPublic || j.aside
	if t.changedAt.IsZero() && len(c.rows) == 0 && j.profile.of(b.metric.inDom) == nil && b.histogram == nil {
		return own, c.keepCopy(p.run, own)
	}
	t.settle(c)
	sums, now := &pdu.Vector{Data: make([]byte, 0, len(own.values.Data))}, time.Now().Unix()
	sums.Reset(b.metric.desc.PMID, b.metric.desc.Type)
	for i, id := range own.instances {
		sum, err := t.count(c, b.rowKey(p, id), runValue{p.run, own.values.Number(i)}, b.counting == pdu.Own, now)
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
			_, _ = t.count(c, rowKey{instance: id}, runValue{r, kept.Number(i)}, false, time.Now().Unix()) // The next fetch meets the same limit.
		}
		c.quota.Release(quota.Amount{quota.Bytes: len(kept.Data)})
		delete(c.unread, r)
	}
}

// count adds what a run has counted since its last value, and returns the total.
// isOwn says that the process is known to keep the counter itself.
func (t *totals) count(c *counter, key rowKey, next runValue, isOwn bool, now int64) (uint64, error) {
	if f := c.float(next.value); f-f != 0 {
		return next.value, nil // It would spoil the total for good.
	}
	row := c.rows[key]
	if row == nil {
		err := c.quota.Take(quota.Amount{quota.Bytes: totalBytes})
		if err == nil {
			c.rows[key] = &total{sum: next.value, last: next, seen: now}
		}
		return next.value, err
	}
	from := row.last.value
	if row.last.run != next.run {
		if !t.serves(next.run) {
			t.countStandby(c, row, next, isOwn)
			return row.sum, nil
		}
		from = t.takeOver(c, row, next, isOwn)
	}
	row.sum, row.last, row.seen = c.advance(row.sum, from, next.value), next, now
	return row.sum, nil
}

// takeOver gives a row to another run, and returns the value from which that counts. A value
// that has not fallen is taken for another program's, which both runs only mirror. One that
// was missing when the run was first read has fallen to nothing, unless the metric's others rose.
func (t *totals) takeOver(c *counter, row *total, next runValue, isOwn bool) (from uint64) {
	from, returns := row.takeEarlier(next.run)
	switch {
	case returns:
	case !isOwn && next.run < row.last.run:
		from = next.value // What it counted before is in the total, or is too old to matter.
	case isOwn || row.last.value == 0 || t.runs[next.run].wasRead && c.seems != pdu.Mirrored:
		row.mirrored = false
	case next.value < row.last.value:
		row.mirrored, c.seems = false, pdu.Own
	default:
		row.mirrored, c.seems = true, pdu.Mirrored
	}
	if t.remember(row, row.last); row.mirrored {
		return row.last.value
	}
	return from
}

// countStandby adds what a run has counted since it was taken over from.
func (t *totals) countStandby(c *counter, row *total, next runValue, isOwn bool) {
	from, known := row.takeEarlier(next.run)
	if !row.mirrored && next.value >= from && (known || isOwn || c.seems == pdu.Own) {
		row.sum, from, known = c.advance(row.sum, from, next.value), next.value, true
	}
	if known {
		t.remember(row, runValue{next.run, from})
	}
}

// takeEarlier removes the value of a run that was taken over from, and returns it.
func (row *total) takeEarlier(r run) (value uint64, known bool) {
	i := slices.IndexFunc(row.earlier, func(e runValue) bool { return e.run == r })
	if i >= 0 {
		value = row.earlier[i].value
		row.earlier = slices.Delete(row.earlier, i, i+1)
	}
	return value, i >= 0
}

// remember also keeps a few runs that have gone, as they may connect again after a restart of the hub.
func (t *totals) remember(row *total, v runValue) {
	if gone := slices.IndexFunc(row.earlier, func(e runValue) bool { return t.runs[e.run] == nil }); gone >= 0 && len(row.earlier) >= maxEarlier {
		row.earlier = slices.Delete(row.earlier, gone, gone+1)
	}
	row.earlier = append(row.earlier, v)
}

// advance returns sum + (to - from). Integers wrap as the counter itself would.
func (c *counter) advance(sum, from, to uint64) uint64 {
	switch t := c.metric.desc.Type; {
	case sum == from:
		return to
	case t == pcp.TypeFloat64:
		return math.Float64bits(c.float(sum) + (c.float(to) - c.float(from)))
	case t == pcp.TypeFloat32:
		return uint64(math.Float32bits(float32(c.float(sum) + (c.float(to) - c.float(from)))))
	}
	return sum + to - from
}

// float returns 0 if the counter has integers.
func (c *counter) float(bits uint64) float64 {
	switch c.metric.desc.Type {
	case pcp.TypeFloat32:
		return float64(math.Float32frombits(uint32(bits)))
	case pcp.TypeFloat64:
		return math.Float64frombits(bits)
	default:
		return 0
	}
}

// held returns the totals of the runs that have lately stopped serving, for the instances that no later
// run has yet, in no order. Only public ones go to a client that no process has allowed.
func (t *totals) held(m *metric, allowed bool) map[int32]uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.counters[m]
	if c == nil || !allowed && !c.isPublic || time.Since(t.changedAt) > holdTotals {
		return nil
	}
	t.settle(c)
	held, since := map[int32]uint64{}, time.Now().Add(-holdTotals).Unix()
	for key, row := range c.rows {
		if key.bound == "" && row.seen >= since && !row.mirrored && !t.serves(row.last.run) {
			held[key.instance] = row.sum
		}
	}
	return held
}

// appendHeld adds the held totals of a metric to the values that its processes gave.
func (t *totals) appendHeld(m *metric, result *pdu.Vector, allowed bool, profile Profile) {
	held := t.held(m, allowed)
	if len(held) == 0 {
		return
	}
	for _, id := range result.Instances {
		delete(held, id)
	}
	v := new(pdu.Vector)
	v.Reset(m.desc.PMID, m.desc.Type)
	for _, id := range slices.Sorted(maps.Keys(held)) {
		addWanted(v, id, held[id], profile.of(m.inDom))
	}
	if len(v.Instances) > 0 {
		result.Append(v, v.Instances)
	}
}

func addWanted(v *pdu.Vector, id int32, bits uint64, wants func(int32) bool) {
	if wants == nil || wants(id) {
		v.AddNumber(bits)
		v.Instances = append(v.Instances, id)
	}
}
