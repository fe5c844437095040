package openmetrics

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/pcp"
)

// A status is one instance of the control metrics. Those of the Python agent have its ids.
// Ours start at item 100, to leave that agent room to grow.
type status struct {
	name                 string
	cluster              int
	limits               config.Limits
	fetchTime, parseTime time.Duration

	Calls       uint64 `pcp:"calls,id=0.1,counter,count" help:"scrapes tried"`
	FetchMillis uint64 `pcp:"fetch_time,id=0.2,counter,ms" help:"time spent getting documents that arrived whole"`
	ParseMillis uint64 `pcp:"parse_time,id=0.3,counter,ms" help:"time spent reading documents"`
	Text        string `pcp:"status,id=0.5" help:"outcome of the latest scrape, with the cause of a failure or a bad line"`
	Code        int32  `pcp:"status_code,id=0.6,discrete" help:"HTTP status of the latest scrape, or 0 if it had none"`

	Failures    uint64 `pcp:"failures,id=0.100,counter,count" help:"scrapes that failed"`
	Size        uint64 `pcp:"size,id=0.101,bytes" help:"size of the latest document, after decompression"`
	Series      uint64 `pcp:"series,id=0.102,count" help:"series served from the latest document"`
	BadLines    uint64 `pcp:"bad_lines,id=0.103,count" help:"lines skipped in the latest document"`
	Overwritten uint64 `pcp:"overwritten,id=0.104,count" help:"samples in the latest document that a later one for the same instance replaced"`
	Timeout     uint64 `pcp:"timeout,id=0.105,discrete,ms" help:"time allowed for a whole scrape"`
	MaxAge      uint64 `pcp:"max_age,id=0.106,discrete,ms" help:"longest time for which a scrape's values are served"`
	MaxSize     uint64 `pcp:"max_size,id=0.107,discrete,bytes" help:"size of the largest document that is accepted"`
	MaxSeries   uint64 `pcp:"max_series,id=0.108,discrete,count" help:"most series that a document may have"`
	Up          *bool  `pcp:"up,id=0.109" help:"1 if the latest scrape succeeded, and 0 if it failed"`
}

// addCounters adds those of a source to the totals.
func (s *status) addCounters(other status) {
	s.Calls += other.Calls
	s.Failures += other.Failures
	s.fetchTime += other.fetchTime
	s.parseTime += other.parseTime
}

// collectStatus adds the totals and then each source, by cluster.
func (a *agent) collectStatus(_ context.Context, rows *pmda.Rows[status]) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	all := []status{a.removed}
	for _, s := range a.byName {
		one := s.currentStatus()
		all = append(all, one)
		total := &all[0]
		total.addCounters(one)
		total.Size += one.Size
		total.Series += one.Series
		total.BadLines += one.BadLines
		total.Overwritten += one.Overwritten
	}
	all[0].name, all[0].Text, all[0].limits = "control", "none", a.limits
	slices.SortFunc(all, func(a, b status) int { return a.cluster - b.cluster })
	for _, s := range all {
		const ms = uint64(time.Millisecond)
		s.FetchMillis, s.ParseMillis = uint64(s.fetchTime)/ms, uint64(s.parseTime)/ms
		s.Timeout, s.MaxAge = uint64(s.limits.Timeout)/ms, uint64(s.limits.MaxAge)/ms
		s.MaxSize, s.MaxSeries = uint64(s.limits.MaxSize), uint64(s.limits.MaxSeries)
		rows.AddID(int32(s.cluster), s.name, s)
	}
	return nil
}

func (a *agent) controlMetrics() []pmda.Source {
	prefix := a.Agent.Name + ".control"
	inDom := &pmda.InDom{Name: prefix, Serial: pmda.FixedSerial(0), Help: "sources, and the instance control for totals and default limits"}
	debug := pmda.Metric{Name: prefix + ".debug", ID: pmda.FixedID(0, 4), Sem: pcp.Discrete, Help: "whether every scrape is logged; store 1 or 0"}
	return []pmda.Source{
		&pmda.Table[status]{Prefix: prefix, InDom: inDom, Collect: a.collectStatus},
		pmda.Func(debug, a.debugging).OnStore(a.setDebugging),
		&pmda.Tree{Prefix: prefix, Refresh: a.awaitIdle}, // With a tree of their own, they do not fail with the directory.
	}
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
