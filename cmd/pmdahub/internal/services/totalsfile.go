package services

import (
	"bufio"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

// The totals are saved when a service's processes change, and at exit. That is enough, as a
// run that is still there afterwards adds all that it has counted since. See docs/state.md.
const (
	totalsFile    = "totals"
	totalsKind    = "pmdago-service-totals"
	totalsVersion = 1
)

// saveSoon needs the lock.
func (t *totals) saveSoon() {
	if !t.changedAt.IsZero() && len(t.counters)+len(t.histograms) > 0 {
		t.service.dir.Changed(t)
	}
}

// Save implements [statedir.Saver].
func (t *totals) Save(durable bool) error {
	if t.readOnly {
		return statedir.ErrReadOnly
	}
	text := t.encode()
	return t.service.dir.Write(totalsFile, durable, func(w *bufio.Writer) { _, _ = w.Write(text) })
}

func (t *totals) encode() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := fmt.Appendf(nil, "%s %d\n", totalsKind, totalsVersion)
	for id, c := range t.counters {
		t.settle(c)
		for instance, row := range c.rows {
			b = fmt.Appendf(b, "counter %d %d %d %d %d %d\n", id.Cluster(), id.Item(), uint64(row.run), uint32(instance), row.sum, row.last)
		}
		for key, value := range c.left {
			if row := c.rows[key.instance]; row != nil && !row.mirrored {
				b = fmt.Appendf(b, "earlier %d %d %d %d %d\n", id.Cluster(), id.Item(), uint64(key.run), uint32(key.instance), value)
			}
		}
	}
	for name, h := range t.histograms {
		for r, reading := range h.runs {
			if reading.replaced {
				continue
			}
			b = fmt.Appendf(b, "histogram %d %d %d %q %q %v %v", h.bucketID.Cluster(), h.bucketID.Item(), uint64(r),
				name, reading.replica, reading.Sum, reading.Counts[0])
			for i, bound := range reading.Bounds {
				b = fmt.Appendf(b, " %v %v", bound, reading.Counts[i+1])
			}
			b = append(b, '\n')
		}
	}
	return append(b, "end\n"...)
}

// load needs the table's lock, and the service's metrics.
func (t *totals) load() {
	t.readOnly = statedir.Untouchable == t.service.dir.Read(totalsFile, func(lines *statedir.Lines) {
		t.changedAt = time.Now().Add(-holdTotals)
		lines.Records(totalsKind, totalsVersion, func(kind string, f *statedir.Fields) bool {
			m := t.service.table.metrics[pcp.NewPMID(t.service.table.opts.Domain, int(f.Uint()), int(f.Uint()))]
			switch r := run(parseUint(f)); {
			case kind != "counter" && kind != "earlier" && kind != "histogram":
				return false
			case m == nil || m.service != t.service:
				f.Rest = nil // The metric was deleted after the totals were saved.
			case kind == "counter":
				t.parseCounter(f, m, r)
			case kind == "earlier":
				if key, value := (runInstance{r, int32(f.Uint())}), parseUint(f); f.End() == nil {
					t.counter(m.desc).left[key] = value
				}
			default:
				t.parseHistogram(f, m, r)
			}
			return true
		})
	})
}

func (t *totals) parseCounter(f *statedir.Fields, m *metric, r run) {
	instance, row := int32(f.Uint()), &total{run: r, seen: time.Now().Unix()}
	if row.sum, row.last = parseUint(f), parseUint(f); f.End() == nil && (instance < 0) == (m.inDom == nil) {
		c := t.counter(m.desc)
		c.rows[instance] = row
		c.quota.Force(quota.Amount{quota.Bytes: totalBytes})
	}
}

func (t *totals) parseHistogram(f *statedir.Fields, bucket *metric, r run) {
	name, reading := f.Quoted(), &runReading{replica: f.Quoted(), seen: time.Now()}
	reading.Sum, reading.Counts = parseFloat(f), []float64{parseFloat(f)}
	for len(f.Rest) > 0 {
		reading.Bounds, reading.Counts = append(reading.Bounds, parseFloat(f)), append(reading.Counts, parseFloat(f))
	}
	if !slices.IsSorted(reading.Bounds) {
		f.Fail(errors.New("the bounds are out of order"))
	}
	if f.End() == nil {
		h := t.histogram(name, bucket.desc.PMID)
		h.runs[r] = reading
		h.quota.Force(quota.Amount{quota.Bytes: bucketBytes * len(reading.Counts)})
	}
}

func parseUint(f *statedir.Fields) uint64 {
	n, err := strconv.ParseUint(string(f.Word()), 10, 64)
	if err != nil {
		f.Fail(err)
	}
	return n
}

func parseFloat(f *statedir.Fields) float64 {
	n, err := strconv.ParseFloat(string(f.Word()), 64)
	if err != nil {
		f.Fail(err)
	}
	return n
}
