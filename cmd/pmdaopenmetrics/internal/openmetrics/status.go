package openmetrics

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/store"
)

// record updates the status, and logs when a source starts or stops having
// trouble. The source's lock must be held.
func (s *source) record(r result) {
	st := &s.status
	before := *st
	st.add(counters{fetchTime: r.fetchTime, parseTime: r.parseTime})
	st.code, st.size, st.series, st.badLines, st.overwritten = r.code, r.size, r.Series, r.BadLines, r.Overwritten

	if st.failing = r.err != nil; st.failing {
		st.failures++
		st.text = fmt.Sprintf("failed to fetch URL or execute script %s: %v", s.reader.entry.Path, r.err)
	} else {
		st.text = successText(&r.Report, s.metrics.problem())
	}

	level := slog.LevelDebug
	switch {
	case st.failing && !before.failing, st.badLines > 0 && before.badLines == 0, st.overwritten > 0 && before.overwritten == 0:
		level = slog.LevelWarn
	case before.failing && !st.failing:
		level = slog.LevelInfo
	}
	s.log.Log(s.agent.ctx, level, "scraped", "status", st.text, "series", st.series, "took", time.Since(s.began))
	for _, warning := range r.Warnings {
		s.log.Warn("problem in the document", "error", warning)
	}
}

// successText returns the status of a scrape that succeeded, with all that it did not serve as it came.
func successText(r *store.Report, problem string) string {
	var problems []string
	if r.BadLines > 0 {
		problems = append(problems, fmt.Sprintf("skipped %d of the lines; first, %v", r.BadLines, r.FirstBad))
	}
	if r.Overwritten > 0 {
		problems = append(problems, fmt.Sprintf("%d of the samples replaced an earlier one for the same instance; first, line %d", r.Overwritten, r.FirstOverwrite))
	}
	if problem != "" {
		problems = append(problems, problem)
	}
	if len(problems) == 0 {
		return "success"
	}
	return "success, but " + strings.Join(problems, "; and ")
}
