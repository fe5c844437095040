package openmetrics

import (
	"context"
	"log/slog"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/pcp"
)

const statusUnknown = "unknown"

// A status is one instance of the control metrics.
type status struct {
	name    string
	cluster int
	limits  config.Limits
	counters

	// These describe the latest scrape.
	failing                             bool
	text                                string
	code                                int
	size, series, badLines, overwritten int
}

type counters struct {
	calls, failures      uint64
	fetchTime, parseTime time.Duration
}

func (c *counters) add(other counters) {
	c.calls += other.calls
	c.failures += other.failures
	c.fetchTime += other.fetchTime
	c.parseTime += other.parseTime
}

// include adds a source to the totals.
func (s *status) include(other status) {
	s.add(other.counters)
	s.size += other.size
	s.series += other.series
	s.badLines += other.badLines
	s.overwritten += other.overwritten
}

// up has no value for the totals, or before a source's first scrape has ended.
func (s status) up() (value uint32, known bool) {
	if s.failing {
		return 0, true
	}
	return 1, s.cluster != 0 && s.text != statusUnknown
}

func milliseconds[D ~int64](d D) uint64 { return uint64(time.Duration(d).Milliseconds()) }

// controlMetrics has the Python agent's metrics under their ids. Ours start at
// item 100, to leave that agent room to grow.
func (a *agent) controlMetrics() []pmda.Source {
	metric := func(item int, name string, sem pcp.Sem, units pcp.Units, help string) pmda.Metric {
		return pmda.Metric{Name: a.Agent.Name + ".control." + name, ID: pmda.FixedID(0, item), Sem: sem, Units: units, Help: help}
	}
	sources := &pmda.Table[status]{
		InDom: &pmda.InDom{
			Name: a.Agent.Name + ".control", Serial: pmda.FixedSerial(0),
			Help: "sources, and the instance control for totals and default limits",
		},
		Collect: func(_ context.Context, rows *pmda.Rows[status]) error {
			for _, s := range a.statuses() {
				rows.AddID(int32(s.cluster), s.name, s)
			}
			return nil
		},
		Columns: []pmda.Column[status]{
			pmda.Col(metric(1, "calls", pcp.Counter, pcp.Count, "scrapes tried"),
				func(s status) uint64 { return s.calls }),
			pmda.Col(metric(2, "fetch_time", pcp.Counter, pcp.Milliseconds, "time spent getting documents that arrived whole"),
				func(s status) uint64 { return milliseconds(s.fetchTime) }),
			pmda.Col(metric(3, "parse_time", pcp.Counter, pcp.Milliseconds, "time spent reading documents"),
				func(s status) uint64 { return milliseconds(s.parseTime) }),
			pmda.Col(metric(5, "status", pcp.Instant, 0, "outcome of the latest scrape, with the cause of a failure or a bad line"),
				func(s status) string { return s.text }),
			pmda.Col(metric(6, "status_code", pcp.Discrete, 0, "HTTP status of the latest scrape, or 0 if it had none"),
				func(s status) int32 { return int32(s.code) }),

			pmda.Col(metric(100, "failures", pcp.Counter, pcp.Count, "scrapes that failed"),
				func(s status) uint64 { return s.failures }),
			pmda.Col(metric(101, "size", pcp.Instant, pcp.Bytes, "size of the latest document, after decompression"),
				func(s status) uint64 { return uint64(s.size) }),
			pmda.Col(metric(102, "series", pcp.Instant, pcp.Count, "series served from the latest document"),
				func(s status) uint64 { return uint64(s.series) }),
			pmda.Col(metric(103, "bad_lines", pcp.Instant, pcp.Count, "lines skipped in the latest document"),
				func(s status) uint64 { return uint64(s.badLines) }),
			pmda.Col(metric(104, "overwritten", pcp.Instant, pcp.Count, "samples in the latest document that a later one for the same instance replaced"),
				func(s status) uint64 { return uint64(s.overwritten) }),
			pmda.Col(metric(105, "timeout", pcp.Discrete, pcp.Milliseconds, "time allowed for a whole scrape"),
				func(s status) uint64 { return milliseconds(s.limits.Timeout) }),
			pmda.Col(metric(106, "max_age", pcp.Discrete, pcp.Milliseconds, "longest time for which a scrape's values are served"),
				func(s status) uint64 { return milliseconds(s.limits.MaxAge) }),
			pmda.Col(metric(107, "max_size", pcp.Discrete, pcp.Bytes, "size of the largest document that is accepted"),
				func(s status) uint64 { return uint64(s.limits.MaxSize) }),
			pmda.Col(metric(108, "max_series", pcp.Discrete, pcp.Count, "most series that a document may have"),
				func(s status) uint64 { return uint64(s.limits.MaxSeries) }),
			pmda.OptionalCol(metric(109, "up", pcp.Instant, 0, "1 if the latest scrape succeeded, and 0 if it failed"), status.up),
		},
	}
	debug := pmda.Func(metric(4, "debug", pcp.Discrete, 0, "whether every scrape is logged; store 1 or 0"), a.debugging)
	return []pmda.Source{sources, debug.OnStore(a.setDebugging)}
}

func (a *agent) debugging() uint32 {
	if a.logLevel.Level() == slog.LevelDebug {
		return 1
	}
	return 0
}

func (a *agent) setDebugging(_ context.Context, on uint32) error {
	level := slog.LevelInfo
	if on != 0 {
		level = slog.LevelDebug
	}
	a.logLevel.Set(level)
	return nil
}
