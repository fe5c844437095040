package pmdatest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

// Check applies the rules of "pmdactl check" to the agent as it is now, except
// those named in ignore. An error fails the test and a warning is logged, each
// with its fix; Check returns the rule of each finding. It restarts the agent,
// so call it last.
func (s *Server) Check(ignore ...string) (rules []string) {
	s.t.Helper()
	for _, name := range ignore {
		if !slices.Contains(check.RuleNames(), name) {
			s.t.Fatalf("pmdatest: there is no rule %q; the rules are %q", name, check.RuleNames())
		}
	}
	report, err := check.Run(context.Background(), target{s}, check.Options{
		Wait: waitLimit, Handshake: waitLimit, StateDir: s.agent.StateDir,
	})
	s.must(err, "checking the agent")
	report.Ignore(ignore)
	s.report(report.Findings)
	s.Restart()
	for _, f := range report.Findings {
		rules = append(rules, f.Name)
	}
	return rules
}

func (s *Server) report(findings []check.Finding) {
	s.t.Helper()
	for _, f := range findings {
		if f.Severity == check.Error {
			s.t.Errorf("pmdatest: %v", f)
		} else {
			s.t.Logf("pmdatest: %v", f)
		}
	}
}

// CheckSchema fails the test if a metric in the schema file at path is gone, or
// has another id or descriptor: either would break archives. New metrics are
// only logged.
func (s *Server) CheckSchema(path string) {
	s.t.Helper()
	saved, err := check.LoadSchema(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; make it with SaveSchema or 'pmdactl check --save-schema'", err)
	}
	s.must(err, "reading the schema")
	s.report(saved.Compare(s.schema()))
}

// SaveSchema writes the agent's names and descriptors to the file at path, as
// "pmdactl check --save-schema" does.
func (s *Server) SaveSchema(path string) {
	s.t.Helper()
	s.must(s.schema().Save(path), "saving the schema")
}

func (s *Server) schema() *check.Schema {
	s.t.Helper()
	c := s.run.conn.NewClient(nil)
	defer c.Close()
	metrics, err := c.Metrics(context.Background(), "")
	s.must(err, "listing the metrics")
	return check.NewSchema(metrics)
}

// A target is the Server as package check drives it. Its first Start returns the
// agent that is already running, so that the check sees what the test has set up.
type target struct{ s *Server }

func (t target) Start(context.Context) (*pmcd.Agent, error) {
	if t.s.run == nil {
		if err := t.s.start(); err != nil {
			return nil, err
		}
	}
	return t.s.run.conn, nil
}

func (t target) Stop() (killed bool) {
	t.s.stop()
	return false
}

func (t target) Diagnose(err error) error {
	if t.s.run != nil && t.s.run.ctx.Err() != nil {
		return context.Cause(t.s.run.ctx)
	}
	return err
}
