package main

import (
	"errors"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/bench/internal/measure"
	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

func testLab(t testing.TB, python bool) *lab {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the comparison needs Linux")
	}
	l := newLab(t.Context(), t, python)
	l.pacedInterval, l.hubArgs = 10*time.Millisecond, []string{"--timeout", "50s"}
	return l
}

// inLab gives the failure that ends f to the test.
func inLab(t testing.TB, f func(*lab)) {
	t.Helper()
	l := testLab(t, false)
	pcplab.Check(t, l.try(func() { f(l) }))
}

func mentions(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

// tiny returns r at a size that takes no time.
func tiny(r row) row {
	r.spec.Metrics = min(r.spec.Metrics, 1030) // more than a cluster holds
	r.spec.Instances = min(r.spec.Instances, 200)
	switch group, _, _ := strings.Cut(r.id, "/"); group {
	case "scrape": // Its exporter runs in this process, by the clock.
		r.spec.Metrics, r.spec.Instances = 4, seriesPerHistogram
	case "otlp", "hub", "bridge": // Each metric may be a request, and each instance a process.
		r.spec.Metrics, r.spec.Instances = min(r.spec.Metrics, 10), min(r.spec.Instances, 10)
	}
	r.profile, r.saved = min(r.profile, 20), min(r.saved, 50)
	r.rounds, r.repeats = 1, 2
	r.python, r.cpu = r.id == "fetch/10x10", r.id == "work/labels"
	return r
}

func TestEveryRowRuns(t *testing.T) {
	t.Parallel()
	for _, s := range sections {
		for _, r := range s.rows {
			t.Run(r.id, func(t *testing.T) {
				t.Parallel()
				r := tiny(r)
				l := testLab(t, r.python)
				if strings.HasPrefix(r.id, "scrape/") {
					l.pacedInterval = 100 * time.Millisecond // vmagent gives up a scrape that outlasts its interval.
				}
				pcplab.Check(t, l.try(func() { l.measurePaced([]row{r}) }))
				o, err := l.measure(r)
				pcplab.Check(t, err)
				if o.Cells[0] == "" || r.python && o.Cells[2] == "" || math.IsNaN(o.Ratio) || o.Ratio < 0 {
					t.Errorf("got %+v", o.result)
				}
			})
		}
	}
}

func TestEveryWrongByteOfAResultIsCaught(t *testing.T) {
	t.Parallel()
	for name, r := range map[string]row{
		"table":          {spec: plain(2, 3)},
		"tags":           {spec: plain(10, 3)},
		"tagged strings": {spec: size(workload.Strings, 10, 3)},
		"profile":        {spec: plain(2, 6), profile: 2},
		"strings":        {spec: size(workload.Strings, 2, 3)},
		"churn":          {spec: size(workload.Churn, 2, 3)},
		"keyed":          {spec: size(workload.Keyed, 2, 3)},
		"group":          {spec: size(workload.Group, 3, 1)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var s *session
			inLab(t, func(l *lab) {
				s = l.start(l.cAgent, r)
				s.turn((*session).fetch, 2)
			})

			if err := s.checkResult(s.reply); !mentions(err, "fetch 3: metric 0") {
				t.Errorf("a repeated reply gave %v", err)
			}
			s.fetches--
			for i := 4 * setCountAt; i < len(s.reply); i++ {
				if r.spec.Kind == workload.Strings && s.reply[i] == '~' {
					continue // padding
				}
				wrong := slices.Clone(s.reply)
				wrong[i] ^= 1
				if c := s.checker; c.checkResult(wrong) == nil {
					t.Errorf("a wrong byte %d passed", i)
				}
			}
			if c := s.checker; c.checkResult(s.reply[:len(s.reply)-4]) == nil {
				t.Error("a short reply passed")
			}
			pcplab.Check(t, s.checkResult(s.reply))
		})
	}
}

func TestWrongListsAndLabelsAreCaught(t *testing.T) {
	t.Parallel()
	list := func(first, second pcp.Instance) pdu.PDU {
		return pdu.Append(nil, 0, &pdu.Instances{InDom: inDom, Instances: []pcp.Instance{first, second}})
	}
	i0, i1 := pcp.Instance{ID: 0, Name: "i0"}, pcp.Instance{ID: 1, Name: "i1"}
	for _, kind := range []workload.Kind{workload.Table, workload.Churn} {
		c := newChecker(row{spec: size(kind, 1, 2)})
		pcplab.Check(t, c.checkList(list(i0, i1)))
		for wrong, want := range map[pcp.Instance]string{i0: "with 1 ids", {ID: 1, Name: "i2"}: "wrong name", {ID: 1, Name: "1"}: "wrong name"} {
			if err := c.checkList(list(i0, wrong)); !mentions(err, want) {
				t.Errorf("%s: %v gave %v", kind, wrong, err)
			}
		}
	}

	c := newChecker(row{spec: size(workload.Labels, 1, 1)})
	for number, right := range []bool{true, false} {
		set, err := pdu.NewLabelSet(pcp.LevelInstances, pcp.LabelSet{Labels: pcp.Labels{pcp.NewLabel("number", number)}})
		pcplab.Check(t, err)
		err = c.checkLabels(pdu.Append(nil, 0, &pdu.Labels{Level: pcp.LevelInstances, Sets: []pdu.LabelSet{set}}))
		if right && err != nil || !right && !mentions(err, "label set 0") {
			t.Errorf("instance 0 labelled %d: %v", number, err)
		}
	}
}

func TestClientCatchesAWrongValue(t *testing.T) {
	t.Parallel()
	l := testLab(t, false)
	err := l.try(func() { l.startClient(l.startPMCD(l.goAgent, plain(3, 5)), plain(2, 5), 1)() })
	if !mentions(err, "wrong value") {
		t.Errorf("got %v", err)
	}
}

func TestASilentAgentIsStopped(t *testing.T) {
	t.Parallel()
	l := testLab(t, false)
	err := l.try(func() {
		s := l.start(l.cAgent, row{spec: plain(1, 1)})
		s.within(time.Millisecond, func() { s.exchange(profileRequest) }) // It has no answer.
	})
	if !errors.Is(err, errTooSlow) {
		t.Errorf("got %v", err)
	}
}

func TestRatioIsOfPairedRounds(t *testing.T) {
	t.Parallel()
	if got := measure.MedianRatio([]float64{1, 20, 3}, []float64{4, 80, 1}); got != 0.25 {
		t.Errorf("got %v, want 0.25", got)
	}
}

func TestPacedRowsShareTheirSetupsAndFailAlone(t *testing.T) {
	t.Parallel()
	l := testLab(t, false)
	starts, fetches := 0, 0
	counted := pacedSetup{"counted", func(*lab, row) (turnTimer, int) {
		starts++
		return func() time.Duration {
			fetches++
			return time.Duration(fetches) * time.Second
		}, os.Getpid()
	}}
	errBroken := errors.New("broken")
	broken := pacedSetup{"broken", func(*lab, row) (turnTimer, int) { panic(failure{errBroken}) }}
	good := row{paced: []pacedSetup{counted, counted}, rounds: 3, measure: pacedReply}
	bad := row{paced: []pacedSetup{counted, broken}, rounds: 3, measure: pacedCPU}
	if err := l.try(func() { l.measurePaced([]row{good, bad}) }); !errors.Is(err, errBroken) {
		t.Errorf("got %v", err)
	}
	if starts != 1 {
		t.Errorf("the setup was started %d times", starts)
	}
	if o, err := l.measure(good); err != nil || o.Cells[0] != formatSeconds(settlingRounds+2) {
		t.Errorf("want the median of the rounds after settling, got %+v, %v", o.result, err)
	}
	if _, err := l.measure(bad); !errors.Is(err, errBroken) {
		t.Errorf("got %v", err)
	}
}
