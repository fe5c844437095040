package pmda_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A sampler is one of pmcd's clients in a crowd.
type sampler struct {
	*rig
	ask          func(*rig) (answered bool)
	every        time.Duration
	due          time.Time
	asked, given int
}

func hasValue(metric string) func(*rig) bool {
	return func(r *rig) bool { return !strings.Contains(r.fetch(metric), "PM_ERR") }
}

// serveCrowd plays pmcd for a minute: in each round it passes on one request of each client
// that is due. It returns the longest time that any six rounds in a row have taken, which
// is how long another client can wait to connect and fetch a value.
func serveCrowd(crowd []*sampler) (longest time.Duration) {
	var rounds [6]time.Duration
	for n, end := 0, time.Now().Add(time.Minute); time.Now().Before(end); n++ {
		began, next := time.Now(), end
		for _, s := range crowd {
			if !s.due.After(began) {
				if s.asked++; s.ask(s.rig) {
					s.given++
				}
				for !s.due.After(began) {
					s.due = s.due.Add(s.every)
				}
			}
			if s.due.Before(next) {
				next = s.due
			}
		}
		rounds[n%len(rounds)] = time.Since(began)
		var sum time.Duration
		for _, took := range rounds {
			sum += took
		}
		if longest = max(longest, sum); time.Until(next) > 0 {
			time.Sleep(time.Until(next))
			clear(rounds[:]) // A client that was waiting has had its rounds.
		}
	}
	return longest
}

func TestCrowdWaitsWithinTheBudget(t *testing.T) {
	t.Parallel()
	collector := func(name string, work func(context.Context)) []pmda.Source {
		return []pmda.Source{group(name+".x", func(ctx context.Context) (int, error) { work(ctx); return 1, nil })}
	}
	tree := func(name string, work func(context.Context)) []pmda.Source {
		refresh := func(ctx context.Context, _ *pmda.Registry) error { work(ctx); return nil }
		return []pmda.Source{&pmda.Tree{Prefix: name, Refresh: refresh}, constant(name+".x", 1)}
	}
	const ms = time.Millisecond
	for name, tc := range map[string]struct {
		source           func(string, func(context.Context)) []pmda.Source
		clients, sources int
		takes            time.Duration
		personal, wrap   bool
		percent          int // of the fetches that must get a value
	}{
		"one client":        {source: collector, clients: 1, sources: 1, takes: 900 * ms, percent: 100},
		"one collector":     {source: collector, clients: 30, sources: 1, takes: 450 * ms, percent: 100},
		"a slower one":      {source: collector, clients: 30, sources: 1, takes: 1500 * ms, percent: 90},
		"a quicker one":     {source: collector, clients: 60, sources: 1, takes: 50 * ms, percent: 100},
		"a collector each":  {source: collector, clients: 30, sources: 30, takes: 450 * ms, percent: 90},
		"all hung":          {source: collector, clients: 30, sources: 30, takes: time.Hour},
		"values per client": {source: collector, clients: 30, sources: 1, takes: 450 * ms, personal: true},
		"a handler":         {source: collector, clients: 30, sources: 1, takes: 450 * ms, wrap: true, percent: 100},
		"one tree":          {source: tree, clients: 30, sources: 1, takes: 450 * ms, percent: 100},
		"a tree each":       {source: tree, clients: 30, sources: 30, takes: 450 * ms, percent: 90},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reg := registry(t, constant("t.quick", 1))
				for i := range tc.sources {
					must(t, reg.Register(tc.source(fmt.Sprint("t.s", i), func(ctx context.Context) {
						if time.Sleep(tc.takes); tc.personal {
							pmda.ClientFrom(ctx)
						}
					})...))
				}
				var h pmda.Handler = reg
				if tc.wrap {
					h = wrappedRegistry{reg}
				}
				r := serveInBubble(t, h)
				join := func(metric string, every, delay time.Duration) *sampler {
					return &sampler{rig: r.as(r.peer.NewClient(nil)), ask: hasValue(metric), every: every, due: time.Now().Add(delay)}
				}
				quick, logger := join("t.quick", time.Second, 0), join("t.s0.x", 10*time.Second, 9*time.Second)
				crowd := []*sampler{quick, logger}
				for i := range tc.clients {
					crowd = append(crowd, join(fmt.Sprint("t.s", i%tc.sources, ".x"), time.Second, time.Duration(i)*time.Second/time.Duration(tc.clients)))
				}
				longest, asked, given := serveCrowd(crowd), 0, 0
				for _, s := range crowd[2:] {
					asked, given = asked+s.asked, given+s.given
					if tc.personal && s.given == 0 {
						t.Errorf("a client had no value in %d fetches", s.asked)
					}
				}
				t.Logf("the longest wait is %v; %d of %d fetches had a value, and %d of %d of the logger's", longest, given, asked, logger.given, logger.asked)
				if longest > 2500*ms || 100*given < tc.percent*asked || quick.given != quick.asked || (tc.percent > 0 || tc.personal) && logger.given != logger.asked {
					t.Errorf("%d of %d fetches of the quick metric had a value", quick.given, quick.asked)
				}
				time.Sleep(2 * time.Hour)
			})
		})
	}
}

// crowdOf returns 30 clients that each ask once a second.
func crowdOf(r *rig, ask func(*rig) bool) (crowd []*sampler) {
	for i := range 30 {
		crowd = append(crowd, &sampler{rig: r.as(r.peer.NewClient(nil)), ask: ask, every: time.Second, due: time.Now().Add(time.Duration(i) * time.Second / 30)})
	}
	return crowd
}

func TestSlowStoresAreRefusedBeforeTheyBegin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var applied, confirmed int
		r := serveInBubble(t, registry(t, constant("t.knob", int32(0)).OnStore(func(context.Context, int32) error {
			time.Sleep(450 * time.Millisecond)
			applied++
			return nil
		})))
		sample := pcp.Sample{PMID: r.desc("t.knob").PMID, Instance: pcp.NoInstance, Value: pcp.ValueOf(int32(1))}
		crowd := crowdOf(r, func(r *rig) bool { return r.Store(t.Context(), sample) == nil })
		longest := serveCrowd(crowd)
		for _, s := range crowd {
			confirmed += s.given
		}
		if longest > 2500*time.Millisecond || applied != confirmed || applied < 30 {
			t.Errorf("the longest wait is %v; %d stores took effect, and %d were confirmed", longest, applied, confirmed)
		}
	})
}

type slowDescriber struct{ *pmda.Registry }

func (h slowDescriber) Desc(ctx context.Context, id pcp.PMID) (pcp.Desc, error) {
	time.Sleep(450 * time.Millisecond)
	return h.Registry.Desc(ctx, id)
}

func TestSlowDescriptorsAreRepeatedAndNeverRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := serveInBubble(t, slowDescriber{registry(t, constant("t.x", 1))})
		crowd := crowdOf(r, hasValue("t.x")) // A refused descriptor ends the test.
		longest := serveCrowd(crowd)
		if s := crowd[0]; longest > 2500*time.Millisecond || s.given != s.asked {
			t.Errorf("the longest wait is %v, and %d of %d fetches had a value", longest, s.given, s.asked)
		}
	})
}

// slowTable has the columns t.a and t.b, whose values count its calls. Its one row
// of three that changes is named after that count.
func slowTable(during func(context.Context)) *pmda.Table[int] {
	var calls atomic.Int32
	return &pmda.Table[int]{
		InDom: &pmda.InDom{Name: "t.rows"},
		Collect: func(ctx context.Context, rows *pmda.Rows[int]) error {
			time.Sleep(600 * time.Millisecond)
			during(ctx)
			n := int(calls.Add(1))
			rows.Add("one", n)
			rows.Add("two", n)
			rows.Add(fmt.Sprint("call", n), n)
			return nil
		},
		Columns: []pmda.Column[int]{
			pmda.Col(pmda.Metric{Name: "t.a"}, itself[int]),
			pmda.Col(pmda.Metric{Name: "t.b"}, func(n int) string { return fmt.Sprint("b", n) }),
		},
	}
}

func TestClientsShareAReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		knob := constant("t.knob", int32(0)).OnStore(func(context.Context, int32) error { return nil })
		r := serveInBubble(t, registry(t, slowTable(func(context.Context) {}), knob))
		newClient := func() *rig { return r.as(r.peer.NewClient(nil)) }
		rows := r.desc("t.a").InDom
		r.expect("0=1 1=1 2=1", "t.a")
		newClient().expect("0=2 1=2 3=2", "t.a")
		newClient().expectAfter(0, "0=2 1=2 3=2", "t.a")
		newClient().expect("0=b3 1=b3 4=b3", "t.b") // That column was not in the reading.
		narrow := newClient()
		narrow.SetProfile(pdu.InDomProfile{InDom: rows, Exclude: true, Except: []int32{1}})
		narrow.expectAfter(0, "1=3 | 1=b3", "t.a", "t.b")

		// A client that shares a reading can learn the names of its rows after they have gone.
		late := newClient()
		late.expectAfter(0, "0=3 1=3 4=3", "t.a")
		time.Sleep(500 * time.Millisecond)
		must(t, r.Store(t.Context(), pcp.Sample{PMID: r.desc("t.knob").PMID, Instance: pcp.NoInstance, Value: pcp.ValueOf(int32(1))}))
		newClient().expect("0=4 1=4 5=4", "t.a") // A store ends the sharing of what came before.
		instances, err := late.Instances(t.Context(), rows)
		if must(t, err); !strings.Contains(fmt.Sprint(instances), "{4 call3}") {
			t.Errorf("got %v", instances)
		}
		time.Sleep(time.Minute)
	})
}

func TestReadingThatDependsOnItsClientIsNotShared(t *testing.T) {
	var state pmda.PerClient[int]
	for _, look := range []func(context.Context){
		func(ctx context.Context) { pmda.ClientFrom(ctx) },
		func(ctx context.Context) { state.Get(ctx) },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := serveInBubble(t, registry(t, slowTable(look)))
			seen := map[string]bool{}
			for range 20 {
				got := r.as(r.peer.NewClient(nil)).fetch("t.a")
				if seen[got] && got != "PM_ERR_AGAIN" {
					t.Errorf("two clients got %s", got)
				}
				seen[got] = true
			}
			time.Sleep(time.Minute)
		})
	}
}

// A tool asks for the names and labels of instances once for each metric.
func TestLoneToolLosesNothingOfASlowTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rows := table("t.rows", func() []string { time.Sleep(1200 * time.Millisecond); return []string{"a"} })
		rows.Labels = func(string) pcp.Labels { return pcp.Labels{pcp.NewLabel("zone", "b")} }
		other := group("t.other", func(context.Context) (int, error) { time.Sleep(500 * time.Millisecond); return 1, nil })
		r := serveInBubble(t, registry(t, rows, other))
		inDom := r.desc("t.rows").InDom
		r.expect("0=a", "t.rows")
		for range 3 {
			instances, err := r.Instances(t.Context(), inDom)
			equal(t, fmt.Sprint(instances, err), "[{0 a}] <nil>")
		}
		r.expect("1", "t.other")
		for range 3 {
			labels, err := r.InstanceLabels(t.Context(), inDom)
			equal(t, fmt.Sprint(labels[0], err), `{"zone":"b"} <nil>`)
		}
		time.Sleep(time.Minute)
	})
}

type slowHandler struct{ *pmda.Registry }

func (h slowHandler) Fetch(ctx context.Context, f *pmda.Fetch) error {
	time.Sleep(900 * time.Millisecond)
	return h.Registry.Fetch(ctx, f)
}

// pmlogger exits if it cannot look up a metric that it records.
func TestHandlerThatHasUsedUpTheBudgetStillDescribesItsMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := serveInBubble(t, slowHandler{registry(t, constant("t.x", 1))})
		before := r.desc("t.x")
		r.await("PM_ERR_AGAIN", "t.x")
		equal(t, r.desc("t.x"), before)
	})
}

// The logger's percentile covers its own interval, whatever others have just been given.
func TestPercentilesOfASlowSourceAreNotShared(t *testing.T) {
	type latency struct{ Wait *pmda.Histogram }
	for _, metric := range []string{"t.wait.p50", "t.wait.all.p50"} {
		synctest.Test(t, func(t *testing.T) {
			h := &pmda.Histogram{Bounds: []float64{10, 20}}
			read := func(context.Context) (latency, error) { time.Sleep(400 * time.Millisecond); return latency{h}, nil }
			logger := serveInBubble(t, registry(t, &pmda.Group[latency]{Prefix: "t", Collect: read}))
			other := logger.as(logger.peer.NewClient(nil))
			logger.fetch(metric)
			h.Observe(20)
			other.expect("15", metric)
			h.Observe(10)
			other.expect("5", metric)
			logger.expect("10", metric)
			time.Sleep(time.Minute)
		})
	}
}

func TestQuickPersonalSourceDoesNotGiveWayToASlowOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sources []pmda.Source
		for i := range 30 {
			sources = append(sources, funcOf(fmt.Sprint("t.s", i), func() int { time.Sleep(450 * time.Millisecond); return 1 }))
		}
		own := pmda.Metric{Name: "t.own", Allow: func(*pmda.Client) bool { return true }}
		r := serveInBubble(t, registry(t, append(sources, pmda.Func(own, func() int { time.Sleep(time.Millisecond); return 1 }))...))
		crowd := crowdOf(r, hasValue("t.own"))
		for i, s := range crowd[1:] {
			s.ask = hasValue(fmt.Sprint("t.s", i))
		}
		serveCrowd(crowd)
		equal(t, crowd[0].given, crowd[0].asked)
		time.Sleep(time.Minute)
	})
}

// Readings stand in for calls that a client cannot wait for, and one may be older than its last values.
func TestNoClientGetsAnOlderValueThanItHasHad(t *testing.T) {
	t.Parallel()
	for seed := range uint64(60) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			var calls, takes atomic.Int64
			r := serveInBubble(t, registry(t, group("t.calls", func(ctx context.Context) (int, error) {
				time.Sleep(time.Duration(takes.Load()))
				n := calls.Add(1)
				if seed%4 == 3 && n%5 == 0 {
					pmda.ClientFrom(ctx)
				}
				return int(n), nil
			})))
			var clients []*rig
			for range 1 + seed%3 {
				clients = append(clients, r.as(r.peer.NewClient(nil)))
			}
			had := map[*rig]int{}
			for range 200 {
				takes.Store(int64(random.IntN(4)) * int64(random.IntN(250)) * int64(time.Millisecond))
				time.Sleep(time.Duration(random.IntN(2)*random.IntN(300)) * time.Millisecond)
				c := clients[random.IntN(len(clients))]
				if got, err := strconv.Atoi(c.fetch("t.calls")); err == nil {
					if got < had[c] {
						t.Errorf("seed %d: a client got %d after %d", seed, got, had[c])
					}
					had[c] = got
				}
			}
			if len(had) != len(clients) {
				t.Errorf("seed %d: only %d of %d clients had a value", seed, len(had), len(clients))
			}
			time.Sleep(time.Minute)
		})
	}
}
