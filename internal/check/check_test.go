package check_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/fakeagent"
	"github.com/pmdago/pmda/pcp"
)

// A faultyAgent is a fake agent that gets its fault again at each start.
type faultyAgent struct {
	*fakeagent.Agent
	addFault      func(*faultyAgent)
	starts        int
	delay         time.Duration
	ignoresHangUp bool
	conn          net.Conn
}

func (s *faultyAgent) Start(ctx context.Context) (*pmcd.Agent, error) {
	s.Agent = fakeagent.New()
	s.starts++
	s.addFault(s)
	ours, theirs := net.Pipe()
	s.conn = ours
	go func(a *fakeagent.Agent, delay time.Duration) {
		time.Sleep(delay)
		a.Serve(theirs)
	}(s.Agent, s.delay)
	return pmcd.Connect(ctx, ours, pmcd.Options{Handshake: 10 * time.Second})
}

func (s *faultyAgent) Stop() bool {
	s.conn.Close()
	return s.ignoresHangUp
}

func (*faultyAgent) Diagnose(err error) error { return err }

// run checks on a simulated clock, so that delays are exact and cost nothing.
func run(t *testing.T, o check.Options, addFault func(*faultyAgent)) (report *check.Report) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var err error
		o.Wait = 5 * time.Second
		if report, err = check.Run(t.Context(), &faultyAgent{addFault: addFault}, o); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute) // for agents that are still asleep
	})
	return report
}

func answers[M pdu.Message](change func(M)) func(*faultyAgent) {
	return func(s *faultyAgent) { s.Tamper = fakeagent.Replace(func(m M) pdu.Message { change(m); return m }) }
}

func requests[M pdu.Message](answer func(w io.WriteCloser, request M, proper pdu.Message) pdu.Message) func(*faultyAgent) {
	return func(s *faultyAgent) {
		s.Tamper = func(w io.WriteCloser, _ int32, request, proper pdu.Message) pdu.Message {
			if m, ok := request.(M); ok {
				return answer(w, m, proper)
			}
			return proper
		}
	}
}

func instead[M pdu.Message](answer pdu.Message) func(*faultyAgent) {
	return requests(func(io.WriteCloser, M, pdu.Message) pdu.Message { return answer })
}

func values(id pcp.PMID, change func(*pdu.Vector)) func(*faultyAgent) {
	return answers(func(r *pdu.Result) {
		for _, v := range r.Vectors {
			if v.PMID == id {
				change(v)
			}
		}
	})
}

func set(v *pdu.Vector, x pcp.Value, instances ...int32) {
	v.Reset(v.PMID, x.Type())
	for range instances {
		_ = v.AddValue(x)
	}
	v.Instances = instances
}

func desc(name string, change func(*pcp.Desc)) func(*faultyAgent) {
	return func(s *faultyAgent) {
		d, known := s.Metrics[name]
		if !known {
			d = pcp.Desc{PMID: pcp.NewPMID(fakeagent.Domain, 9, 9), InDom: pcp.NullInDom, Sem: pcp.Instant}
		}
		change(&d)
		s.Metrics[name] = d
	}
}

func extra(name string) func(*faultyAgent) { return desc(name, func(*pcp.Desc) {}) }

func instance(id int32, name string) func(*faultyAgent) {
	return func(s *faultyAgent) { s.Instances = append(s.Instances, pcp.Instance{ID: id, Name: name}) }
}

func agentLabels(change func(*pdu.LabelSet)) func(*faultyAgent) {
	return answers(func(l *pdu.Labels) {
		if l.Level == pcp.LevelDomain {
			change(&l.Sets[0])
		}
	})
}

func afterRestart(addFault func(*faultyAgent)) func(*faultyAgent) {
	return func(s *faultyAgent) {
		if s.starts > 1 {
			addFault(s)
		}
	}
}

func slowFetch(delay time.Duration) func(*faultyAgent) {
	return answers(func(*pdu.Result) { time.Sleep(delay) })
}

// faults are broken agents, each with the rule and the words of a finding.
var faults = []struct {
	rule, says string
	addFault   func(*faultyAgent)
}{
	{"start", "still starting after 5s", instead[*pdu.Names](&pdu.Error{Code: pcp.ErrAgain})},
	{"handshake", "took 4s", func(s *faultyAgent) { s.delay = 4 * time.Second }},
	{"handshake", "no answer in 10s", func(s *faultyAgent) { s.delay = 11 * time.Second }},
	{"handshake-margin", "took 2s", func(s *faultyAgent) { s.delay = 2 * time.Second }},
	{"ready", "PMDAREADY", instead[*pdu.Creds](&pdu.Error{Code: pcp.ErrReady})},
	{"dropped", "fake.count: FETCH: no answer in 5s", slowFetch(6 * time.Second)},
	{"dropped", "PM_ERR_TIMEOUT", instead[*pdu.Fetch](&pdu.Error{Code: pcp.ErrTimeout})},
	{"dropped", "0 value sets for 1", answers(func(r *pdu.Result) { r.Vectors = nil })},
	{"dropped", "out of step", instead[*pdu.Profile](&pdu.Text{})},
	{"dropped", "after a client left", instead[*pdu.Error](&pdu.Error{Code: pcp.ErrAgain})},
	{"dropped", `"debug: fetching"`, requests(func(w io.WriteCloser, _ *pdu.Fetch, proper pdu.Message) pdu.Message {
		fmt.Fprintln(w, "debug: fetching")
		return proper
	})},
	{"slow", "FETCH request took 2s", slowFetch(2 * time.Second)},
	{"answer", "another order", answers(func(r *pdu.Result) {
		slices.SortFunc(r.Vectors, func(a, b *pdu.Vector) int { return int(a.PMID) - int(b.PMID) })
	})},
	{"answer", "asked about 400.0.0, answered about 400.0.1", answers(func(d *pdu.Desc) { d.Desc.PMID++ })},
	{"answer", "asked about 400.7", answers(func(i *pdu.Instances) { i.InDom++ })},
	{"answer", "asked about domain", answers(func(l *pdu.Labels) { l.Ident++ })},
	{"unknown", "made-up id", values(pmcd.UnknownPMID(fakeagent.Domain), func(v *pdu.Vector) { set(v, pcp.ValueOf(1), -1) })},
	{"unknown", "made-up name", instead[*pdu.Names](&pdu.IDs{PMIDs: []pcp.PMID{fakeagent.Count}})},
	{"exit", "still running", func(s *faultyAgent) { s.ignoresHangUp = true }},
	{"no-metrics", "no metrics", func(s *faultyAgent) { clear(s.Metrics) }},
	{"name", "not a legal name", extra("fake.bad-name")},
	{"name", "fake.count: it is both", extra("fake.count.more")},
	{"name", "twice", instead[*pdu.Traverse](&pdu.Names{Names: []string{"fake.count", "fake.count"}})},
	{"name-mapping", "looking it up fails", instead[*pdu.Traverse](&pdu.Names{Names: []string{"fake.count", "fake.ghost"}})},
	{"name-mapping", "the names of that id", instead[*pdu.IDs](&pdu.Names{Names: []string{"fake.other"}})},
	{"name-mapping", `lack "disk"`, instead[*pdu.Children](&pdu.Names{})},
	{"domain", "outside", desc("fake.count", func(d *pcp.Desc) { d.PMID = pcp.NewPMID(5, 0, 0) })},
	{"domain", "belongs to no agent", desc("fake.count", func(d *pcp.Desc) { d.InDom = 0 })},
	{"redirect", "2.0.0", requests(func(_ io.WriteCloser, r *pdu.Names, proper pdu.Message) pdu.Message {
		if r.Names[0] == "fake.count" {
			return &pdu.IDs{PMIDs: []pcp.PMID{pcp.NewPMID(2, 0, 0)}}
		}
		return proper
	})},
	{"descriptor", "semantics 2", desc("fake.count", func(d *pcp.Desc) { d.Sem = 2 })},
	{"descriptor", "type 99", desc("fake.count", func(d *pcp.Desc) { d.Type = 99 })},
	{"descriptor", "unknown scale", desc("fake.count", func(d *pcp.Desc) { d.Units = pcp.Seconds | 0xf000 })},
	{"descriptor", "counter of type string", desc("fake.disk.model", func(d *pcp.Desc) { d.Sem = pcp.Counter })},
	{"value", "type float64 where the type is uint64", values(fakeagent.Count, func(v *pdu.Vector) { set(v, pcp.ValueOf(1.5), -1) })},
	{"value", "no instance domain", values(fakeagent.Count, func(v *pdu.Vector) { v.Instances[0] = 0 })},
	{"value", "two values", values(fakeagent.Size, func(v *pdu.Vector) { set(v, pcp.ValueOf(int32(1)), 1, 1) })},
	{"value", "instance 9, which", values(fakeagent.Size, func(v *pdu.Vector) { v.Instances[0] = 9 })},
	{"value", "event parameter 400.5.5", func(s *faultyAgent) {
		desc("fake.count", func(d *pcp.Desc) { d.Type, d.Sem = pcp.TypeEvent, pcp.Discrete })(s)
		event := pcp.Event{Params: []pcp.EventParam{{PMID: pcp.NewPMID(fakeagent.Domain, 5, 5)}}}
		values(fakeagent.Count, func(v *pdu.Vector) { set(v, pcp.EventsValue(event), -1) })(s)
	}},
	{"fetch-error", "PM_ERR_VALUE", values(fakeagent.Count, func(v *pdu.Vector) { v.Code = pcp.ErrValue })},
	{"counter", "fell from 99 to 98", func(s *faultyAgent) {
		left := 100
		values(fakeagent.Count, func(v *pdu.Vector) { left--; set(v, pcp.ValueOf(uint64(left)), -1) })(s)
	}},
	{"profile", "instance 2 alone", values(fakeagent.Model, func(v *pdu.Vector) { set(v, pcp.ValueOf("x"), 1, 2) })},
	{"result-flags", "timestamp", answers(func(r *pdu.Result) { r.Seconds = 1700000000 })},
	{"instance", "first space", instance(3, "sda again")},
	{"instance", "share the id 1", instance(1, "sdc")},
	{"instance", "id -4", instance(-4, "sdc")},
	{"instance", "no name", instance(3, "")},
	{"instance-lookup", `lookup of "sdb"`, requests(func(_ io.WriteCloser, r *pdu.InstanceRequest, proper pdu.Message) pdu.Message {
		if r.Query.Name == "sdb" {
			return &pdu.Error{Code: pcp.ErrInstance}
		}
		return proper
	})},
	{"indom-error", "PM_ERR_INDOM", instead[*pdu.InstanceRequest](&pdu.Error{Code: pcp.ErrInDom})},
	{"label", "cannot merge", agentLabels(func(s *pdu.LabelSet) { slices.Reverse(s.Index) })},
	{"label", "twice", agentLabels(func(s *pdu.LabelSet) { s.Index[1] = s.Index[0] })},
	{"label", "not a legal name", agentLabels(func(s *pdu.LabelSet) { s.JSON = strings.Replace(s.JSON, "slot", "s-ot", 1) })},
	{"label", "no JSON object", agentLabels(func(s *pdu.LabelSet) { s.JSON += "," })},
	{"label", "256 domain labels", agentLabels(func(s *pdu.LabelSet) { s.Index = slices.Repeat(s.Index, 128) })},
	{"label-loss", "PM_ERR_NYI", instead[*pdu.LabelRequest](&pdu.Error{Code: pcp.ErrNotImplemented})},
	{"restart", "id changed from 0.0 to 0.1", afterRestart(desc("fake.count", func(d *pcp.Desc) { d.PMID++ }))},
	{"restart", `"sda" changed from 1 to 5`, afterRestart(func(s *faultyAgent) { s.Instances[0].ID = 5 })},
	{"restart-gap", "pmlogger exit", afterRestart(instead[*pdu.DescRequest](&pdu.Error{Code: pcp.ErrAgain}))},
	{"restart-gap", "it is gone", afterRestart(func(s *faultyAgent) { delete(s.Metrics, "fake.count") })},
	{"help", "no help", instead[*pdu.TextRequest](&pdu.Error{Code: pcp.ErrText})},
	{"units", "counter with no units", desc("fake.count", func(d *pcp.Desc) { d.Units = 0 })},
	{"units", `"bytes"`, extra("fake.free_bytes")},
	{"schema", "units changed from Gbyte to Mbyte", desc("fake.disk.size", func(d *pcp.Desc) { d.Units = pcp.MiB })},
	{"schema", "it is gone", func(s *faultyAgent) { delete(s.Metrics, "fake.count") }},
	{"schema-added", "fake.more", extra("fake.more")},
}

func TestFindsEachFault(t *testing.T) {
	t.Parallel()
	baseline := loadFixture(t)
	for _, fault := range faults {
		t.Run(fault.rule+" "+fault.says, func(t *testing.T) {
			t.Parallel()
			report := run(t, check.Options{CompareSchema: baseline.Compare}, fault.addFault)
			if !slices.ContainsFunc(report.Findings, func(f check.Finding) bool {
				return f.Name == fault.rule && strings.Contains(f.Subject+": "+f.Problem, fault.says)
			}) {
				t.Errorf("found only %q", report.Findings)
			}
		})
	}
}

func TestSoundAgentsHaveNoFindings(t *testing.T) {
	t.Parallel()
	for name, addFault := range map[string]func(*faultyAgent){
		"plain":                             func(*faultyAgent) {},
		"a dynamic name with a digit first": func(s *faultyAgent) { s.Metrics["fake.5xx"] = s.Metrics["fake.count"] },
		"alias":                             func(s *faultyAgent) { s.Metrics["fake.old"] = s.Metrics["fake.count"] },
		"long help only": requests(func(_ io.WriteCloser, r *pdu.TextRequest, proper pdu.Message) pdu.Message {
			if r.Kind&pdu.TextOneLine != 0 {
				return &pdu.Error{Code: pcp.ErrText}
			}
			return proper
		}),
		"instances that change with each fetch": func(s *faultyAgent) {
			a := s.Agent
			answers(func(*pdu.Result) {
				next := a.Instances[1].ID + 1
				a.Instances[1] = pcp.Instance{ID: next, Name: fmt.Sprint("job", next)}
			})(s)
		},
	} {
		if report := run(t, check.Options{}, addFault); len(report.Findings) > 0 || !report.Restarted || report.Values != 5 {
			t.Errorf("%s: %+v", name, report)
		}
	}
}

func TestReadinessThatOnlyAnIdlePMCDHears(t *testing.T) {
	t.Parallel()
	report := run(t, check.Options{Idle: true}, func(s *faultyAgent) {
		var announce *time.Timer
		s.Tamper = func(w io.WriteCloser, _ int32, _, answer pdu.Message) pdu.Message {
			if announce == nil {
				announce = time.AfterFunc(100*time.Millisecond, func() { fakeagent.Send(w, &pdu.Error{Code: pcp.ErrReady}) })
			} else {
				announce.Stop()
			}
			return answer
		}
	})
	if len(report.Findings) != 1 || report.Findings[0].Name != "ready" {
		t.Errorf("found %q", report.Findings)
	}
}

func TestAgentThatIgnoresItsDomain(t *testing.T) {
	t.Parallel()
	report := run(t, check.Options{Domain: 77}, func(*faultyAgent) {})
	if report.Count(check.Error) != 3 || report.Findings[0].Name != "domain" {
		t.Errorf("found %q", report.Findings)
	}
}

func TestEveryRuleIsTestedAndDocumented(t *testing.T) {
	t.Parallel()
	doc, err := os.ReadFile("../../docs/pmdactl.md")
	if err != nil {
		t.Fatal(err)
	}
	tested := map[string]bool{
		"id-collision": true, // by package pmdatest, which has a real Registry
		"size":         true, // in size_test.go

		"schema-rewrite": true, "schema-removed": true, // by pmdactl, which finds them
	}
	for _, fault := range faults {
		tested[fault.rule] = true
	}
	for _, rule := range check.RuleNames() {
		if !tested[rule] || !strings.Contains(string(doc), "| `"+rule+"` |") {
			t.Errorf("rule %s lacks a broken agent, or a row in docs/pmdactl.md", rule)
		}
	}
}

func TestCancelledCheckIsNoReport(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	agent := &faultyAgent{addFault: answers(func(*pdu.Result) { cancel() })}
	if report, err := check.Run(ctx, agent, check.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %+v, %v", report, err)
	}
}
