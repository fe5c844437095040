// Package check tests an agent, over the protocol, for what pmcd and pmlogger
// need of it. It only reads: it stores no value.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// A Target is an agent that can be started again with the state that it left.
type Target interface {
	Start(ctx context.Context) (*pmcd.Agent, error)
	Stop() (killed bool)
	// Diagnose adds what is known about the cause of a lost connection.
	Diagnose(err error) error
}

// Options say how to check.
type Options struct {
	Wait       time.Duration // for the agent to finish starting
	Timeout    time.Duration // pmcd's limit on an answer; default pmcd.AnswerLimit
	Handshake  time.Duration // pmcd's limit on the handshake; default pmcd.HandshakeLimit
	Domain     int           // the one that the agent was given, if any
	NoRestart  bool          // the target cannot really be restarted
	Idle       bool          // add a run without requests, in which the agent must be silent too
	StateDir   string        // where an agent of ours records which ids are pinned
	Attributes pmcd.Attributes
	// CompareSchema, if set, gives further findings about the agent's schema.
	CompareSchema func(*Schema) []Finding
}

// A Report is the outcome of a check.
type Report struct {
	Findings  []Finding // errors first
	Schema    *Schema   // nil if the check ended before all metrics were described
	Metrics   int
	Instances int
	Values    int
	Stats     pmcd.Stats
	Restarted bool
}

// Count returns the number of findings of one severity.
func (r *Report) Count(s Severity) int {
	n := 0
	for _, f := range r.Findings {
		if f.Severity == s {
			n++
		}
	}
	return n
}

// Ignore removes the findings of the named rules.
func (r *Report) Ignore(names []string) {
	r.Findings = slices.DeleteFunc(r.Findings, func(f Finding) bool { return slices.Contains(names, f.Name) })
}

const wholeAgent = "agent"

// A checker holds what the steps of one check hand on to each other.
type checker struct {
	Options
	target Target
	report Report
	seen   map[Finding]bool

	agentLost bool // no later step can run, and no further finding is recorded

	conn      *pmcd.Agent
	client    *pmcd.Client
	startup   time.Duration // from the handshake until it had started
	listed    []pmcd.Metric // every name
	metrics   []pmcd.Metric // the first name of each id that has a sound descriptor
	domain    int
	indoms    []pcp.InDomID // the agent's own
	instances map[pcp.InDomID][]pcp.Instance
}

// Run starts the target, checks it, and leaves it stopped. The agent's faults
// are findings; the only error is the context's.
func Run(ctx context.Context, target Target, o Options) (*Report, error) {
	c := &checker{Options: o, target: target, seen: map[Finding]bool{}}
	for _, step := range []func(context.Context){
		c.start, c.awaitStart, c.checkNames, c.checkSize, c.checkInstances, c.checkValues, c.checkLabels,
		c.checkDocumentation, c.checkNotices, c.stop, c.checkRestart, c.stop, c.checkIdle,
	} {
		if !c.agentLost {
			step(ctx)
		}
	}
	c.stop(ctx)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	c.checkCollisions()
	if o.CompareSchema != nil && c.report.Schema != nil {
		c.report.Findings = append(c.report.Findings, o.CompareSchema(c.report.Schema)...)
	}
	rank := func(f Finding) int {
		return slices.Index([]Severity{Error, Warning, Note}, f.Severity)*len(rules) + slices.Index(rules, f.Rule)
	}
	slices.SortStableFunc(c.report.Findings, func(a, b Finding) int { return rank(a) - rank(b) })
	return &c.report, nil
}

func (c *checker) find(r Rule, subject, format string, args ...any) {
	f := Finding{Rule: r, Subject: subject, Problem: fmt.Sprintf(format, args...)}
	if !c.agentLost && !c.seen[f] {
		c.seen[f] = true
		c.report.Findings = append(c.report.Findings, f)
	}
}

// protocolFault reports whether err is worse than a refusal, and records it if so.
func (c *checker) protocolFault(subject string, err error) bool {
	switch {
	case err == nil, pmcd.IsRefusal(err):
		return false
	case c.agentLost:
	case pmcd.IsDrop(err):
		c.find(ruleDropped, subject, "%v; the check ends here", c.target.Diagnose(err))
		c.agentLost = true
	default:
		c.find(ruleAnswer, subject, "%v", err)
	}
	return true
}

// failed reports whether there was any error. A refusal is a breach of r.
func (c *checker) failed(r Rule, subject, doing string, err error) bool {
	if err != nil && !c.protocolFault(subject, err) {
		c.find(r, subject, "%s: %v", doing, err)
	}
	return err != nil
}

func (c *checker) start(ctx context.Context) {
	var err error
	if c.conn, err = c.target.Start(ctx); err != nil {
		r := ruleStart
		if errors.Is(err, pmcd.ErrLate) {
			r = ruleHandshake
		}
		c.find(r, wholeAgent, "%v", c.target.Diagnose(err))
		c.agentLost = true
		return
	}
	c.client = c.conn.NewClient(c.Attributes)
	c.NoRestart = c.NoRestart || c.publishes()
}

// publishes reports whether the started target is a service of the hub. Such a
// one may change its ids in a restart, since the hub keeps those that clients see.
func (c *checker) publishes() bool {
	service, ok := c.target.(interface{ HubSocket() string })
	return ok && service.HubSocket() != ""
}

func (c *checker) awaitStart(ctx context.Context) {
	began := time.Now()
	err := c.client.AwaitStart(ctx, c.Wait)
	if c.startup = max(c.startup, time.Since(began)); err != nil {
		r := ruleStart
		if pmcd.IsDrop(err) && !errors.Is(err, pmcd.ErrGone) {
			r = ruleDropped
		}
		c.find(r, wholeAgent, "%v", c.target.Diagnose(err))
		c.agentLost = true
	}
}

// checkNotices sends the messages that have no answer: a client's attributes and
// its end. If the agent does answer one, the next request gets that answer.
func (c *checker) checkNotices(ctx context.Context) {
	if len(c.metrics) == 0 {
		return
	}
	id := c.metrics[0].Desc.PMID
	second := c.conn.NewClient(pmcd.Attributes{pdu.AttrProcessID: "1"})
	_, err := second.Fetch(ctx, id)
	c.protocolFault("a second client", err)
	second.Close()
	c.conn.NewClient(nil).Close()
	for range 3 {
		_, err = c.client.Desc(ctx, id)
		c.failed(ruleAnswer, "after a client left", "a descriptor request got what may be an answer to the notice", err)
	}
}

func (c *checker) checkIdle(ctx context.Context) {
	if !c.Idle || c.NoRestart {
		return
	}
	if c.start(ctx); !c.agentLost {
		c.protocolFault(wholeAgent, c.conn.Idle(ctx, c.startup))
	}
}

// stop checks what was seen over the whole run, even of an agent that was lost, and ends the run.
func (c *checker) stop(context.Context) {
	lost := c.agentLost
	if c.conn != nil {
		c.agentLost = false
		c.checkStats(c.conn.Stats())
		c.conn, c.agentLost = nil, lost
	}
	if c.target.Stop() {
		c.find(ruleExit, wholeAgent, "it was still running after pmcd hung up, and was killed")
	}
}

func (c *checker) checkStats(s pmcd.Stats) {
	if s.UnaskedReady {
		c.find(ruleReady, wholeAgent, "it sent PM_ERR_PMDAREADY while pmcd thought it ready, which puts every later answer out of step")
	}
	if c.report.Stats != (pmcd.Stats{}) {
		return // only the first run is timed
	}
	c.report.Stats = s
	took := s.Handshake.Round(time.Millisecond)
	switch limit := cmp.Or(c.Handshake, pmcd.HandshakeLimit); {
	case s.Handshake > limit:
		c.find(ruleHandshake, wholeAgent, "the handshake took %v, and pmcd gives up after %v", took, limit)
	case s.Handshake > limit/2:
		c.find(ruleHandshakeMargin, wholeAgent, "the handshake took %v of pmcd's %v", took, limit)
	}
	if limit := cmp.Or(c.Timeout, pmcd.AnswerLimit); s.Slowest > limit/4 {
		c.find(ruleSlow, wholeAgent, "a %v request took %v, and pmcd drops an agent after %v",
			s.SlowestRequest, s.Slowest.Round(time.Millisecond), limit)
	}
}

func indomSubject(id pcp.InDomID) string { return "indom " + id.String() }
