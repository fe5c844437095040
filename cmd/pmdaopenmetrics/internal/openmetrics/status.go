package openmetrics

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/decode"
	"github.com/pmdago/pmda/internal/refresh"
)

func (s *source) currentStatus() status {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.status
	st.limits = s.settings.Load().Limits
	return st
}

// record updates the status after a scrape, and logs when a source starts or stops having trouble.
func (s *source) record(_, health refresh.Health) {
	if s.ctx.Err() != nil {
		return // It was cut short by the source's removal or the agent's exit.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	st, r := &s.status, &s.latest
	before := *st
	st.add(counters{fetchTime: r.fetchTime, parseTime: r.parseTime})
	st.calls, st.failures = health.Runs, health.Failures
	st.code, st.size, st.series, st.badLines, st.overwritten = r.Status, r.Size, r.Series, r.BadLines, r.Overwritten

	if st.failing = health.Err != nil; st.failing {
		st.text = fmt.Sprintf("failed to fetch URL or execute script %s: %v", s.settings.Load().entry.Path, health.Err)
	} else {
		st.text = successText(&r.Report)
	}

	level := slog.LevelDebug
	switch {
	case st.failing && !before.failing, st.badLines > 0 && before.badLines == 0, st.overwritten > 0 && before.overwritten == 0:
		level = slog.LevelWarn
	case before.failing && !st.failing:
		level = slog.LevelInfo
	}
	s.log.Log(s.agent.ctx, level, "scraped", "status", st.text, "series", st.series, "took", health.Took)
	for _, warning := range r.Warnings {
		s.log.Warn("problem in the document", "error", warning)
	}
}

// successText returns the status of a scrape that succeeded, with all that it did not serve as it came.
func successText(r *decode.Report) string {
	var problems []string
	if r.BadLines > 0 {
		problems = append(problems, fmt.Sprintf("skipped %d of the lines; first, %v", r.BadLines, r.FirstBad))
	}
	if r.Overwritten > 0 {
		problems = append(problems, fmt.Sprintf("%d of the samples replaced an earlier one for the same instance; first, line %d", r.Overwritten, r.FirstOverwrite))
	}
	if more := len(r.Problems) - 1; more == 0 {
		problems = append(problems, r.Problems[0])
	} else if more > 0 {
		problems = append(problems, fmt.Sprintf("%s (the log has %d more)", slices.Min(r.Problems), more))
	}
	if len(problems) == 0 {
		return "success"
	}
	return "success, but " + strings.Join(problems, "; and ")
}
