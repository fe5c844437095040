package otlp

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/guard/client"
)

const second, minute = time.Second, time.Minute

func TestCounterIsTheTotalOverRuns(t *testing.T) {
	inBubble(t, func(r *rig) {
		for run := range 400 {
			time.Sleep(10 * time.Millisecond)
			job := request(randomID(run), counter(cumulative, since(ago(time.Millisecond), 1, "by=job")))
			r.send(job)
			r.send(job)
			r.push(counter(cumulative, since(ago(time.Millisecond), 2, "by=php")))
		}
		r.push(counter(cumulative, since(never, 5, "by=script")))
		time.Sleep(second)
		r.push(counter(cumulative, since(never, 2, "by=script"))) // Only the fall shows its restart.
		time.Sleep(2 * time.Hour)
		r.send(request(randomID(400), counter(cumulative, since(ago(minute), 1, "by=job"))))
		time.Sleep(minute)
		r.want("n", values{"by:job": 401, "by:php": 800, "by:script": 7})
	})
}

// A simulated sender counts in three series of a counter and a histogram.
type simulated struct {
	resource    string
	temporality int
	start, last time.Time
	counts      [3]int
}

// export counts some more, and returns requests with its points cut up at random.
func (s *simulated) export(random *rand.Rand, counted values) (requests []string) {
	var metrics []string
	start := s.start
	if s.temporality == delta {
		start, s.counts = s.last, [3]int{}
	}
	for i := range s.counts {
		n := random.IntN(5)
		s.counts[i] += n
		counted[fmt.Sprint("k:s", i)] += float64(n)
		attribute, count := fmt.Sprint("k=s", i), s.counts[i]
		metrics = append(metrics, counter(s.temporality, since(start, count, attribute)), metricJSON("h", "histogram", s.temporality,
			pointJSON(start, time.Now(), attribute, fmt.Sprintf(`"count":%d,"sum":%[1]d,"explicitBounds":[%d],"bucketCounts":[%[1]d,0]`, count, 1+s.start.Second()%3))))
	}
	random.Shuffle(len(metrics), func(i, j int) { metrics[i], metrics[j] = metrics[j], metrics[i] })
	for s.last = time.Now(); len(metrics) > 0; {
		cut := 1 + random.IntN(len(metrics))
		requests, metrics = append(requests, request(s.resource, metrics[:cut]...)), metrics[cut:]
	}
	return requests
}

// Whatever the cutting, order, repetition, restarts and overlap, totals are right and never fall.
func TestTotalsOfAnySenders(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			r, random := newRig(t, services.Options{StateDir: t.TempDir()}), rand.New(rand.NewPCG(seed, 0))
			counted, served := values{}, map[string]values{}
			var senders [4]*simulated
			var queue []string
			deliver := func(i int) {
				r.send(queue[i])
				if strings.Contains(queue[i], `Temporality":1`) || random.IntN(4) > 0 {
					queue = append(queue[:i], queue[i+1:]...)
				}
			}
			for step := range 150 {
				time.Sleep(time.Duration(1+random.IntN(3000)) * time.Millisecond)
				i := random.IntN(len(senders))
				if senders[i] == nil || random.IntN(6) == 0 {
					resource := []string{"", randomID(step), fmt.Sprint("service.version=", step)}[random.IntN(3)]
					senders[i] = &simulated{resource: resource, temporality: 1 + random.IntN(2), start: time.Now(), last: time.Now()}
					time.Sleep(time.Millisecond)
				}
				for queue = append(queue, senders[i].export(random, counted)...); len(queue) > random.IntN(20); {
					deliver(random.IntN(len(queue)))
				}
				if random.IntN(50) == 0 {
					r.restart()
				}
				for _, name := range r.names("hub.shop") {
					if name != "n" && !strings.HasSuffix(name, "count") && !strings.HasSuffix(name, "sum") && !strings.HasSuffix(name, "bucket") {
						continue
					}
					now := r.fetch("hub.shop." + name)
					for instance, before := range served[name] {
						if value, has := now[instance]; (!has || value < before) && name != "h.all.bucket" {
							t.Fatalf("seed %d, step %d: %s[%s] has fallen from %v to %v", seed, step, name, instance, before, value)
						}
					}
					served[name] = now
				}
			}
			for len(queue) > 0 {
				deliver(0)
			}
			time.Sleep(10 * minute)
			for _, name := range []string{"n", "h.count", "h.sum"} {
				r.want(name, counted)
			}
			r.want("h.all.count", values{"": counted["k:s0"] + counted["k:s1"] + counted["k:s2"]})
		})
	}
}

// Senders that push each minute, at moments of their own, count 100 a second each.
func TestRatesAreEvenAtAnyPeriod(t *testing.T) {
	t.Parallel()
	for _, offsets := range [][]int{{0}, {0, 5}, {0, 20, 55}} {
		for _, temporality := range []int{cumulative, delta} {
			synctest.Test(t, func(t *testing.T) {
				r, before := newRig(t, services.Options{StateDir: t.TempDir()}), 0.0
				for now := range 400 {
					for i, offset := range offsets {
						if age := now - offset; age > 0 && age%60 == 0 {
							if temporality == delta {
								age = 60
							}
							r.send(request(randomID(i), counter(temporality, since(ago(time.Duration(age)*second), 100*age))))
						}
					}
					if now == 250 {
						r.restart()
					}
					if now >= 120 {
						value := r.fetch("hub.shop.n")[""]
						if want := float64(100 * len(offsets)); now > 120 && math.Abs(value-before-want) > 0.01 {
							t.Fatalf("with %v, the rate after %d s is %v", offsets, now, value-before)
						}
						before = value
					}
					time.Sleep(second)
				}
			})
		}
	}
}

func TestNoFalseRateAfterAKill(t *testing.T) {
	inBubble(t, func(r *rig) {
		push := func(id int, start time.Time, value int) {
			r.send(request(randomID(id), counter(cumulative, since(start, value))))
		}
		push(1, r.began, 1000)
		r.restart()
		r.kill() // A hub that has taken no push leaves the totals to the next.
		r.start()
		r.want("n", values{"": 1000})
		push(1, r.began, 1000)
		time.Sleep(minute)
		r.kill()
		r.start()
		push(1, r.began, 1100)
		push(2, r.began, 5000)
		push(3, never, 7000)
		time.Sleep(minute)
		r.want("n", values{"": 1100})
		push(2, r.began, 5020)
		push(4, ago(second), 3)
		time.Sleep(minute)
		r.want("n", values{"": 1123})
	})
}

func TestRunsAreForgottenButNeverCountedTwice(t *testing.T) {
	inBubble(t, func(r *rig) {
		for _, value := range []int{0, 1000} {
			time.Sleep(second)
			for replica := range 2 {
				r.send(request(randomID(replica), counter(cumulative, since(r.began, value))))
			}
		}
		for run := range 6000 {
			time.Sleep(20 * time.Millisecond)
			r.send(request(randomID(2+run), counter(cumulative, since(ago(time.Millisecond), 1))))
		}
		for _, value := range []int{1000, 1005} {
			time.Sleep(second)
			r.send(request(randomID(1), counter(cumulative, since(r.began, value))))
		}
		time.Sleep(minute)
		r.want("n", values{"": 8005})
		must(0, r.store.Close(r.totalsFile()))
		if size := must(os.Stat(r.totalsFile())).Size(); size > 400_000 {
			r.t.Errorf("one series takes %d bytes", size)
		}
	})
}

func TestReceiversCounterIsTheServers(t *testing.T) {
	inBubble(t, func(r *rig) {
		push := func(start time.Time, value int) {
			r.send(fromReceiver("redis", "", counter(cumulative, since(start, value)),
				metricJSON("h", "histogram", cumulative, pointJSON(start, time.Now(), "", fmt.Sprint(`"count":`, value)))))
		}
		want := func(value float64) {
			t.Helper()
			for _, name := range []string{"n", "h.count"} {
				if got := r.fetch("hub.redis." + name); len(got) != 1 || math.Abs(got[""]-value) > 1e-5 {
					r.t.Errorf("%s = %v, want %v", name, got, value)
				}
			}
		}
		push(r.began, 500)
		want(500)
		time.Sleep(10 * second)
		push(time.Now(), 600) // The Collector has restarted.
		time.Sleep(5 * second)
		want(550)
		time.Sleep(5 * second)
		push(ago(10*second), 7) // So has the server.
		want(7)
		time.Sleep(minute)
		if got := r.fetch("hub.redis.n"); len(got) > 0 {
			r.t.Errorf("a server that has gone has %v", got)
		}
	})
}

func TestGaugesOfRunsThatOverlap(t *testing.T) {
	t.Parallel()
	for _, hasStart := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, services.Options{})
			starts := map[int]time.Time{}
			push := func(runs ...int) {
				for _, run := range runs {
					time.Sleep(second)
					if starts[run].IsZero() {
						starts[run] = map[bool]time.Time{true: time.Now(), false: never}[hasStart]
					}
					r.send(request(randomID(run), gauge("g", since(starts[run], run, "k=v"))))
				}
			}
			push(1, 2, 3) // a job's runs
			r.want("g", values{"k:v": 3})
			push(4, 3, 4, 3, 4)
			r.want("g", values{"k:v": 3, "k:v,run:2": 4})
			if labels := r.labels("hub.shop.g")["k:v,run:2"]; !strings.Contains(labels, `"run":"2"`) {
				t.Errorf("the labels are %s", labels)
			}
			push(4, 4, 4, 4, 4, 4)
			r.want("g", values{"k:v": 4})
		})
	}
}

func TestGaugeIsTheLatestPoint(t *testing.T) {
	inBubble(t, func(r *rig) {
		for _, age := range []time.Duration{0, 4 * minute, 3 * minute, minute, 2 * minute} { // as a queue empties
			r.push(gauge("g", between(never, ago(age), int(age/minute))))
			time.Sleep(time.Millisecond)
			r.want("g", values{"": 0})
		}
		for value := range 4 { // The clock has been set back.
			time.Sleep(minute)
			if r.push(gauge("g", between(never, ago(time.Hour), value))); value > 0 {
				r.want("g", values{"": float64(value)})
			}
		}
		for value := range 3 { // With deltas, Go's SDK gives each point a start of its own.
			time.Sleep(minute)
			r.send(request(randomID(1), gauge("moving", since(ago(minute+time.Millisecond), value))))
			r.want("moving", values{"": float64(value)})
		}
	})
}

func TestTwoWritersWithOneID(t *testing.T) {
	inBubble(t, func(r *rig) {
		var said string
		for round := range 3 {
			for i := range 2 {
				time.Sleep(second)
				start := r.began.Add(time.Duration(i) * second)
				_, message := r.partial(request("service.instance.id=east", gauge("g", since(start, i)), counter(cumulative, since(start, round))))
				said += message
			}
		}
		time.Sleep(2 * second)
		r.want("g", values{"service.instance.id:east": 0, "service.instance.id:east,run:2": 1})
		r.want("n", values{"service.instance.id:east": 4})
		if strings.Count(said, `service.instance.id "east"`) != 2 || !strings.Contains(r.status("shop").LastError, "east") {
			r.t.Errorf("the senders are told %q", said)
		}
	})
}

func TestTwoReceiversWithOneResource(t *testing.T) {
	inBubble(t, func(r *rig) {
		push := func(start time.Time) (message string) {
			time.Sleep(second)
			_, message = r.partial(fromReceiver("redis", "", counter(cumulative, since(start, 1))))
			return message
		}
		one, other := r.began, r.began.Add(-time.Hour)
		if said := push(one) + push(other) + push(other); said != "" {
			r.t.Errorf("a Collector that may only have restarted is told %q", said)
		}
		if said := push(one); !strings.Contains(said, "server.address") || r.status("redis").LastError != said {
			r.t.Errorf("the Collector is told %q, and the status is %+v", said, r.status("redis"))
		}
	})
}

// A server counts at a steady rate. Its receiver works out its start anew whenever the Collector starts, as Redis's does.
type server struct {
	resource string
	began    time.Time
	rate     int
	start    time.Time // zero while it is down
}

// Whenever servers and their Collector start and stop, an instance only ever has one server's values, and its rate.
func TestNoServerContinuesAnothersSeries(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		synctest.Test(t, func(t *testing.T) {
			r, random := newRig(t, services.Options{StateDir: t.TempDir()}), rand.New(rand.NewPCG(seed, 0))
			servers := []*server{
				{began: ago(time.Hour), rate: 10},
				{began: ago(time.Hour + time.Duration(seed%2)*minute), rate: 1000, resource: []string{"", "", "redis.version=8"}[seed%3]},
			}
			restart := func(servers ...*server) {
				for _, s := range servers {
					s.start = s.began.Add(time.Duration(random.Int64N(int64(second))))
				}
			}
			restart(servers...)
			rates, before := values{}, values{}
			for step := range 600 {
				switch step {
				case 100, 200, 215:
					restart(servers...)
				case 300:
					servers[0].start = time.Time{}
				case 400:
					servers[0].began = ago(2 * second)
					restart(servers[0])
				case 500:
					r.restart()
				}
				for _, i := range random.Perm(len(servers)) {
					if s := servers[i]; step%10 == 0 && !s.start.IsZero() {
						r.partial(fromReceiver("redis", s.resource, gauge("rate", since(s.start, s.rate)),
							counter(cumulative, since(s.start, s.rate*int(time.Since(s.began)/second)))))
					}
					time.Sleep(time.Millisecond)
				}
				counts, gauges := r.fetch("hub.redis.n"), r.fetch("hub.redis.rate")
				for instance, rate := range gauges {
					rates[instance] = cmp.Or(rates[instance], rate)
					if was, has := before[instance]; rates[instance] != rate || has && (counts[instance] < was || counts[instance] > was+1.2*rate) {
						t.Fatalf("seed %d, step %d: %v and then %v, with the rates %v and then %v", seed, step, before, counts, rates, gauges)
					}
				}
				if before = counts; step%100 == 99 && step != 399 && len(counts) != 2 {
					t.Fatalf("seed %d, step %d: the counts are %v", seed, step, counts)
				}
				time.Sleep(second - 2*time.Millisecond)
			}
		})
	}
}

func TestOneServerKeepsItsInstance(t *testing.T) {
	inBubble(t, func(r *rig) {
		for round := range 12 {
			start := r.began.Add(time.Duration(round/6) * time.Millisecond) // The Collector restarts.
			time.Sleep(10 * second)
			r.send(fromReceiver("redis", "", counter(cumulative, since(start, 5)), gauge("g", since(ago(minute), round))))
			if got := r.fetch("hub.redis.n"); got[""] != 5 && (len(got) > 0 || round != 6 && round != 7) {
				t.Errorf("in round %d the counter is %v", round, got)
			}
			if got := r.fetch("hub.redis.g"); round > 2 && (len(got) != 1 || got[""] != float64(round)) {
				t.Errorf("in round %d a gauge whose start moves is %v", round, got)
			}
		}
	})
}

func TestAServersHistogramStaysWithItsRun(t *testing.T) {
	inBubble(t, func(r *rig) {
		for range 2 {
			for other, count := range []int{5, 900} {
				time.Sleep(second)
				point := pointJSON(r.began.Add(-time.Duration(other)*minute), time.Now(), "", fmt.Sprint(`"count":`, count))
				if rejected, _ := r.partial(fromReceiver("db", "", metricJSON("h", "histogram", cumulative, point))); rejected != other || r.fetch("hub.db.h.count")[""] != 5 {
					t.Errorf("%d points are rejected, and the count is %v", rejected, r.fetch("hub.db.h.count"))
				}
			}
		}
	})
}

func TestSilence(t *testing.T) {
	inBubble(t, func(r *rig) {
		for i := range 3 {
			time.Sleep(10 * second)
			for _, service := range []string{"shop", "nightly", "statsd"} {
				r.send(request("service.name="+service, gauge("g", since(never, 1)), counter(cumulative, since(r.began, i))))
			}
		}
		last := time.Now()
		time.Sleep(24 * second)
		if r.want("g", values{"": 1}); r.status("shop").Replicas != 1 {
			r.t.Error("the sender has gone too soon")
		}
		time.Sleep(3 * second)
		r.want("g", values{})
		time.Sleep(time.Hour)
		r.restart()
		r.want("n", values{"": 2})
		if status := r.status("shop"); status.Replicas != 0 || status.Labels != nil || !status.LastPush.Equal(last) || r.fetch("hub.nightly.g")[""]+r.fetch("hub.statsd.g")[""] != 2 {
			r.t.Errorf("the status is %+v, and the kept gauge %v", status, r.fetch("hub.nightly.g"))
		}
		if r.send(`{"resourceMetrics":[{"resource":{` + attributesJSON("service.name=shop") + `}}]}`); r.status("shop").Replicas != 1 {
			r.t.Error("an SDK that has no deltas to send is not seen")
		}
		time.Sleep(forget + time.Hour)
		if names := r.names("hub"); len(names) > 0 {
			r.t.Errorf("%q are still listed", names)
		}
	}, "--otlp-keep-gauges", "nightly")
}

func TestNoRecordedValueRemovesAGauge(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.push(gauge("g", since(never, 1, "k=a"), since(never, 2, "k=b")))
		time.Sleep(2 * second)
		r.push(gauge("g", pointJSON(never, time.Now(), "k=a", `"flags":1`)))
		r.push(gauge("g", between(never, ago(second), 5, "k=a")))
		r.want("g", values{"k:b": 2})
		time.Sleep(second)
		r.push(gauge("g", since(never, 6, "k=a")))
		r.want("g", values{"k:a": 6, "k:b": 2})
	})
}

func TestHistograms(t *testing.T) {
	inBubble(t, func(r *rig) {
		push := func(name, kind string, temporality int, fields ...string) {
			for _, f := range fields {
				r.push(metricJSON(name, kind, temporality, pointJSON(r.began, time.Now(), "", f)))
				time.Sleep(second)
			}
			time.Sleep(minute)
		}
		push("h", "histogram", delta,
			`"count":3,"sum":6,"min":1,"max":3,"explicitBounds":[1,2],"bucketCounts":["1",1,1]`,
			`"count":2,"sum":10,"min":2,"max":8,"explicitBounds":[1,2],"bucketCounts":[0,1]`,
			`"count":1,"sum":4,"explicitBounds":[5,"Infinity"],"bucketCounts":[1,0]`)
		r.want("h.bucket", values{"le:1": 1, "le:2": 3, "le:5": 4, "le:+Inf": 6})
		r.want("h.all.bucket", values{"-inf-1": 1, "1-2": 2, "2-5": 1, "5-inf": 2})
		for part, want := range (values{"count": 6, "sum": 20, "min": 1, "max": 8, "all.count": 6, "all.sum": 20}) {
			r.want("h."+part, values{"": want})
		}
		push("e", "exponentialHistogram", cumulative,
			`"count":3,"scale":1,"zeroCount":1,"positive":{"offset":0,"bucketCounts":[1,1]}`,
			`"count":6,"scale":0,"zeroCount":1,"positive":{"offset":0,"bucketCounts":[2,2,1]}`)
		r.want("e.bucket", values{"le:0": 1, "le:1": 1, "le:1.4142135623730951": 2, "le:2": 3, "le:4": 5, "le:8": 6, "le:+Inf": 6})
		push("s", "summary", 0, `"count":4,"sum":10,"quantileValues":[{"quantile":0.99,"value":6},{"value":1}]`)
		r.want("s.quantile", values{"quantile:0": 1, "quantile:0.99": 6})
		r.want("s.sum", values{"": 10})
	})
}

// A client that samples each second sees the percentiles of the last push, whenever that was.
func TestPercentilesHaveAValueAtEverySample(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.client = (*pmda.Client)(client.New(r.t.Context(), 1, nil))
		for _, step := range []struct {
			counts string
			p99    values
		}{{"180,0,20", values{"": 1.9}}, {"280,0,20", values{"": 0.099}}, {"280,0,20", values{}}} {
			r.push(metricJSON("h", "histogram", cumulative, pointJSON(r.began, time.Now(), "", `"explicitBounds":[0.1,1,2],"bucketCounts":[`+step.counts+`,0]`)))
			for range 20 {
				time.Sleep(3 * second)
				r.want("h.p99", step.p99)
				r.want("h.all.p99", step.p99)
			}
		}
		r.push(metricJSON("e", "exponentialHistogram", delta, pointJSON(ago(minute), time.Now(), "k=v", `"count":4,"positive":{"offset":2,"bucketCounts":[4]}`)))
		r.want("e.p50", values{"k:v": 6})
	})
}

// testdata/totals-1 is never edited: a new version of the format adds another file.
func TestSavedTotalsOpenWhole(t *testing.T) {
	inBubble(t, func(r *rig) {
		pushAll := func(value int) {
			for run := range 2 {
				r.send(request("service.version=1 "+randomID(run), counter(cumulative, since(r.began, value, "item.name=tea")), gauge("g", since(r.began, value)),
					metricJSON("h", "histogram", cumulative, pointJSON(r.began, time.Now(), "", fmt.Sprintf(`"explicitBounds":[1],"bucketCounts":[%d,1]`, value)))))
			}
		}
		saved := must(os.ReadFile("testdata/totals-1"))
		for _, damaged := range [][]byte{nil, saved[:len(saved)/2], bytes.Replace(saved, []byte("tea"), []byte("tee"), 1)} {
			if must(0, os.WriteFile(r.totalsFile(), damaged, 0o600)); r.store.Load(r.totalsFile()) == nil || len(r.names("hub")) > 0 {
				r.t.Errorf("%d damaged bytes are loaded", len(damaged))
			}
		}
		must(0, os.WriteFile(r.totalsFile(), saved, 0o600))
		must(0, r.store.Load(r.totalsFile()))
		r.want("g", values{"": 5, "run:2": 5})
		if labels := r.labels("hub.shop.n")["item.name:tea"]; !strings.Contains(labels, `"item_name":"tea"`) || !strings.Contains(labels, `"service_version":"1"`) {
			r.t.Errorf("the labels are %s", labels)
		}
		time.Sleep(second)
		pushAll(7)
		time.Sleep(second)
		r.want("n", values{"item.name:tea": 14})
		r.want("h.bucket", values{"le:1": 14, "le:+Inf": 16})
	})
}

func TestBadPointsCostOnlyThemselves(t *testing.T) {
	inBubble(t, func(r *rig) {
		deep := strings.Repeat(`{"arrayValue":{"values":[`, 9) + `{}` + strings.Repeat(`]}}`, 9)
		var many []string
		for i := range 129 {
			many = append(many, fmt.Sprintf("k%d=v", i))
		}
		histogram := func(kind, fields string) string {
			return metricJSON("h", kind, delta, pointJSON(never, never, "", fields))
		}
		bad := map[string]string{
			"temporality":    counter(0, since(never, 1)),
			"name is empty":  gauge("", since(never, 1)),
			"no value":       gauge("g", `{}`),
			"negative":       counter(delta, since(never, -1)),
			"not finite":     counter(cumulative, `{"asDouble":"NaN"}`),
			"128 attributes": gauge("g", since(never, 1, many...)),
			"4000 bytes":     gauge("g", since(never, 1, "k="+strings.Repeat("v", 4000))),
			"nested over 8":  gauge("g", `{"asInt":1,"attributes":[{"key":"k","value":`+deep+`}]}`),
			"do not rise":    histogram("histogram", `"explicitBounds":[2,1],"bucketCounts":[0,0,0]`),
			"1024 buckets":   histogram("histogram", `"bucketCounts":[0`+strings.Repeat(",0", 1024)+`]`),
			"the scale":      histogram("exponentialHistogram", `"scale":21,"zeroCount":1`),
			"from 0 to 1":    metricJSON("s", "summary", 0, `{"quantileValues":[{"quantile":"NaN"}]}`),
		}
		for reason, metric := range bad {
			r.wantRejected(1, reason, metric, gauge("good", since(never, 4)))
		}
		r.partial(requestOf(batch(strings.Join(many, " ")+" service.name=shop", "lib", gauge("g", since(never, 1)))))
		if names, status := r.names("hub.shop"), r.status("shop"); len(names) != 1 || int(status.RejectedPoints) != len(bad)+1 {
			r.t.Errorf("the names are %q, and the status %+v", names, status)
		}
		r.want("good", values{"": 4})
	})
}
