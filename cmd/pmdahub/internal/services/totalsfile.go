package services

import (
	"bufio"
	"fmt"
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
	if !t.changedAt.IsZero() && len(t.counters) > 0 {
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
	for m, c := range t.counters {
		t.settle(c)
		for key, row := range c.rows {
			b = fmt.Appendf(b, "total %d %d %d %q %q %t %d", m.desc.PMID.Cluster(), m.desc.PMID.Item(),
				uint32(key.instance), key.replica, key.bound, row.mirrored, row.sum)
			for _, v := range append([]runValue{row.last}, row.earlier...) {
				b = fmt.Appendf(b, " %d %d", uint64(v.run), v.value)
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
		lines.Records(totalsKind, totalsVersion, t.parse)
	})
}

func (t *totals) parse(kind string, f *statedir.Fields) bool {
	table := t.service.table
	m := table.metrics[pcp.NewPMID(table.opts.Domain, int(f.Uint()), int(f.Uint()))]
	key := rowKey{int32(f.Uint()), f.Quoted(), f.Quoted()}
	row := &total{mirrored: string(f.Word()) == "true", sum: parseUint(f), seen: time.Now().Unix()}
	row.last = runValue{run(parseUint(f)), parseUint(f)}
	for len(f.Rest) > 0 && f.Err == nil {
		row.earlier = append(row.earlier, runValue{run(parseUint(f)), parseUint(f)})
	}
	// The metric may have been deleted after the totals were saved.
	if kind == "total" && f.End() == nil && m != nil && m.service == t.service && (key.instance < 0) == (m.inDom == nil) {
		c := t.counter(m)
		c.rows[key] = row
		c.quota.Force(quota.Amount{quota.Bytes: totalBytes})
	}
	return kind == "total"
}

func parseUint(f *statedir.Fields) uint64 {
	n, err := strconv.ParseUint(string(f.Word()), 10, 64)
	if err != nil {
		f.Fail(err)
	}
	return n
}
