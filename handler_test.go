package pmda_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// meddler changes what its Registry has fetched.
type meddler struct {
	*pmda.Registry
	meddle func(*pmda.Values)
}

func (m meddler) Fetch(ctx context.Context, f *pmda.Fetch) error {
	if err := m.Registry.Fetch(ctx, f); err != nil {
		return err
	}
	for _, values := range f.All() {
		m.meddle(values)
	}
	return nil
}

func TestWrapperChangesValues(t *testing.T) {
	for want, meddle := range map[string]func(*pmda.Values){
		"0=a 1=b 9=z":  func(v *pmda.Values) { v.Add(9, pcp.ValueOf("z")) },
		"9=z":          func(v *pmda.Values) { v.Clear(); v.Add(9, pcp.ValueOf("z")) },
		"PM_ERR_VALUE": func(v *pmda.Values) { v.Fail(pcp.ErrValue); v.Add(9, pcp.ValueOf("z")) },
		"PM_ERR_TYPE":  func(v *pmda.Values) { v.Add(9, pcp.ValueOf(1)) },
	} {
		r := serve(t, meddler{registry(t, table("t.x", fixed("a", "b"))), meddle})
		r.expect(want, "t.x")
		r.expect(want, "t.x")
	}
}

func TestLateHandlerIsNotReentered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		var calls atomic.Int32
		r := serveInMemory(t, meddler{registry(t, constant("t.x", 1)), func(*pmda.Values) { calls.Add(1); <-release }}, timeout(time.Second))
		desc := r.desc("t.x")
		for range 3 {
			_, err := r.Samples(t.Context(), desc)
			isError(t, err, pcp.ErrAgain)
		}
		names, err := r.Traverse(t.Context(), "t")
		equal(t, fmt.Sprint(names, err, calls.Load()), "[] <nil> 1")
		close(release)
		eventually(t, "values", func() bool { _, err := r.Samples(t.Context(), desc); return err == nil })
	})
}

func TestNilHandlers(t *testing.T) {
	for _, h := range []pmda.Handler{nil, (*pmda.Registry)(nil), meddler{}} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		agent := pmda.Agent{Name: "t", Domain: domain}
		if err := agent.Serve(t.Context(), l, h); err == nil || !strings.Contains(err.Error(), "nil") {
			t.Errorf("%T: got %v", h, err)
		}
	}
}

func TestLabelsAtEachLevel(t *testing.T) {
	rows := table("t.x", fixed("good", "bad"))
	rows.Columns = []pmda.Column[string]{pmda.Col(pmda.Metric{Name: "t.x", ID: pmda.FixedID(3, 4)}, itself[string])}
	rows.Labels = func(row string) pcp.Labels {
		if row == "bad" {
			row = strings.Repeat("x", 70000)
		}
		return pcp.Labels{pcp.NewLabel("row", row)}
	}
	reg := registry(t, rows)
	r, one := serve(t, reg), func(name string) pcp.Labels { return pcp.Labels{pcp.NewLabel(name, 1)} }
	desc := r.desc("t.x")
	r.fetch("t.x")
	equal(t, r.Changes(), pdu.NamesChanged)
	must(t, reg.SetAgentLabels(one("a")))
	must(t, reg.SetInDomLabels("t.x", one("d")))
	must(t, reg.SetClusterLabels(3, one("c")))
	must(t, reg.SetMetricLabels("t.x", one("m")))
	r.fetch("t.x")
	equal(t, r.Changes(), pdu.LabelsChanged)
	r.fetch("t.x")
	equal(t, r.Changes(), 0)
	labels, err := r.MetricLabels(t.Context(), desc)
	equal(t, fmt.Sprint(labels, err), `{"a":1,"agent":"t","c":1,"d":1,"m":1} <nil>`)
	sets, err := r.Labels(t.Context(), pcp.Subject{Level: pcp.LevelInstances, InDom: desc.InDom})
	equal(t, fmt.Sprint(sets, err), `[[0]={"row":"good"} [1]: too large (PM_ERR_TOOBIG)] <nil>`)
	r.expectLog("label set failed")

	for _, err := range []error{
		reg.SetAgentLabels(one("agent")), reg.SetClusterLabels(-1, nil), reg.SetInDomLabels("none", nil),
		reg.SetMetricLabels("none", nil), reg.SetMetricLabels("t.x", one("9")),
	} {
		if err == nil {
			t.Error("bad labels were accepted")
		}
	}
}

func TestNotReadyKeepsTheStreamInStep(t *testing.T) {
	reg := registry(t, constant("t.x", 1))
	r := serve(t, reg, func(a *pmda.Agent) { a.Credentials = false })
	w, ask := r.wire(), &pdu.DescRequest{PMID: r.desc("t.x").PMID}
	answer := func(m pdu.Message) string {
		if m != nil {
			w.send(0, m)
		}
		reply := w.receive()
		if e, ok := reply.(*pdu.Error); ok {
			return e.Code.Error()
		}
		return reply.Type().String()
	}
	reg.NotReady()() // pmcd never hears of this, so it must not end in "ready".
	equal(t, answer(ask), "DESC")

	ready := reg.NotReady()
	w.send(0, &pdu.Error{Code: pcp.ErrNotConnected})
	equal(t, answer(&pdu.Traverse{Name: "t"}), "PMNS_NAMES")
	equal(t, answer(ask), pcp.ErrNotReady.Error())
	equal(t, answer(ask), pcp.ErrNotReady.Error())
	ready()
	ready()
	equal(t, answer(nil), pcp.ErrReady.Error())
	equal(t, answer(ask), "DESC")
}

func TestAgentWithCredentialsNeverSaysNotReady(t *testing.T) {
	reg := registry(t, constant("t.x", 1))
	r := serve(t, reg)
	w, ask := r.wire(), &pdu.DescRequest{PMID: r.desc("t.x").PMID}
	ready := reg.NotReady()
	w.send(0, ask)
	if reply, _ := w.receive().(*pdu.Error); reply == nil || reply.Code != pcp.ErrAgain {
		t.Errorf("the reply is %v", reply)
	}
	ready()
	w.send(0, ask)
	equal(t, w.receive().Type(), pdu.TypeDesc)
}
