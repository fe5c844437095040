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
	failed, wasFailing := health.Err != nil, before.Up != nil && !*before.Up
	st.fetchTime += r.fetchTime
	st.parseTime += r.parseTime
	st.Calls, st.Failures, st.Up, st.Code = health.Runs, health.Failures, new(!failed), int32(r.Status)
	st.Size, st.Series, st.BadLines, st.Overwritten = uint64(r.Size), uint64(r.Series), uint64(r.BadLines), uint64(r.Overwritten)
	if st.Text = successText(&r.Report); failed {
		st.Text = fmt.Sprintf("failed to fetch URL or execute script %s: %v", s.settings.Load().entry.Path, health.Err)
	}

	level := slog.LevelDebug
	switch {
	case failed && !wasFailing, st.BadLines > 0 && before.BadLines == 0, st.Overwritten > 0 && before.Overwritten == 0:
		level = slog.LevelWarn
	case wasFailing && !failed:
		level = slog.LevelInfo
	}
	s.log.Log(s.agent.ctx, level, "scraped", "status", st.Text, "series", st.Series, "took", health.Took)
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
