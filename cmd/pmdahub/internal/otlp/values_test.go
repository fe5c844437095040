package otlp

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/registry/shape"
)

// inBubble runs a test with a clock that moves only when it sleeps.
func inBubble(t *testing.T, test func(*rig)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(newRig(t, services.Access{})) })
}

func TestOlderPointNeverReplacesANewer(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.push(counter(cumulative, at(1, 20, 7)), gauge("g", at(0, 20, 3)))
		r.wantRejected(2, errOlder, counter(cumulative, at(1, 10, 5)), gauge("g", at(0, 10, 9)))
		r.push(counter(cumulative, at(1, 20, 7)))
		r.want("n", values{"0": 7})
		r.want("g", values{"0": 3})

		r.push(counter(cumulative, at(25, 30, 2))) // a restart
		r.want("n", values{"0": 2})
		r.wantRejected(1, errTwoStarts, counter(cumulative, at(1, 31, 8)))
		r.want("n", values{"0": 2})
	})
}

// Neighbouring requests overtake each other, and any may be sent again later.
func TestEachDeltaCountsOnce(t *testing.T) {
	for _, resource := range []string{"service.instance.id=a", ""} {
		t.Run(resource, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				random := rand.New(rand.NewPCG(1, 2))
				var sent []string
				total := 0.0
				send := func(n int64) {
					sent = append(sent, request(resource, counter(delta, at(n, n+1, n, "k=v"))))
					r.pushOn(r.conn, sent[len(sent)-1])
					total += float64(n)
					r.partial(r.conn, sent[max(0, len(sent)-1-random.IntN(10))])
					r.want("n", values{"0::k:v": total})
				}
				for n := int64(1); n < 200; n += 2 {
					swap := random.Int64N(2)
					if n == 1 && resource == "" {
						swap = 0 // Without an id, an earlier start is another process.
					}
					send(n + swap)
					send(n + 1 - swap)
				}
			})
		})
	}
}

func TestHistograms(t *testing.T) {
	inBubble(t, func(r *rig) {
		histogram := func(start int64, fields string) string {
			return metricJSON("h", "histogram", delta, pointJSON(start, start+1, "", fields))
		}
		r.push(histogram(1, `"count":3,"sum":6,"min":1,"max":3,"explicitBounds":[1,2],"bucketCounts":["1",1,1]`))
		r.push(histogram(2, `"count":2,"sum":10,"min":2,"max":8,"explicitBounds":[1,2],"bucketCounts":[0,1,1]`))
		r.want("h.bucket", values{"0::le:1": 1, "0::le:2": 3, "0::le:+Inf": 5})
		for part, want := range (values{"count": 5, "sum": 16, "min": 1, "max": 8}) {
			r.want("h."+part, values{"0": want})
		}
		r.push(histogram(3, `"count":1,"sum":4,"explicitBounds":[5],"bucketCounts":[1,0]`))
		r.want("h.bucket", values{"0::le:5": 1, "0::le:+Inf": 1})

		r.push(metricJSON("bare", "histogram", cumulative, pointJSON(1, 2, "", `"count":5`)))
		r.want("bare.bucket", values{"0::le:+Inf": 5})
		if got := r.names("hub.shop.bare"); !slices.Equal(got, []string{"bucket", "count"}) {
			r.t.Errorf("a histogram with only a count has %q", got)
		}

		exponential := func(start int64, fields string) string {
			return metricJSON("e", "exponentialHistogram", delta, pointJSON(start, start+1, "", fields))
		}
		r.push(exponential(1, `"count":4,"scale":1,"zeroCount":1,"positive":{"offset":0,"bucketCounts":[1,1,1]}`))
		r.push(exponential(2, `"count":2,"scale":0,"positive":{"offset":1,"bucketCounts":[1,1]}`))
		r.want("e.bucket", values{"0::le:0": 1, "0::le:1": 1, "0::le:2": 3, "0::le:4": 5, "0::le:8": 6, "0::le:+Inf": 6})

		r.push(metricJSON("s", "summary", 0, pointJSON(1, 2, "", `"count":4,"sum":10,"quantileValues":[{"quantile":0.99,"value":6},{"value":1}]`)))
		r.want("s.quantile", values{"0::quantile:0": 1, "0::quantile:0.99": 6})
		r.want("s.sum", values{"0": 10})
	})
}

func TestNoRecordedValueRemovesTheSeries(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.push(gauge("g", at(0, 1, 1, "k=a"), at(0, 1, 2, "k=b")))
		r.push(gauge("g", pointJSON(0, 3, "k=a", `"flags":1`)), gauge("never", pointJSON(0, 3, "", `"flags":1`)))
		r.wantRejected(1, errOlder, gauge("g", at(0, 2, 5, "k=a")))
		r.want("g", values{"0::k:b": 2})
		r.push(gauge("g", at(0, 4, 6, "k=a")))
		r.want("g", values{"0::k:a": 6, "0::k:b": 2})
		if got := r.names("hub.shop"); !slices.Equal(got, []string{"g"}) {
			r.t.Errorf("names are %q", got)
		}
	})
}

func TestBadPointsCostOnlyThemselves(t *testing.T) {
	inBubble(t, func(r *rig) {
		deep := `{"stringValue":"x"}`
		for range maxDepth + 1 {
			deep = `{"arrayValue":{"values":[` + deep + `]}}`
		}
		var many []string
		for i := range maxAttributes + 1 {
			many = append(many, fmt.Sprintf("k%d=v", i))
		}
		for reason, bad := range map[error]string{
			errTemporality: counter(0, at(1, 2, 1)),
			errName:        gauge("", at(1, 2, 1)),
			errNoValue:     gauge("g", `{}`),
			errNoTime:      counter(delta, at(0, 0, 1)),
			errBadDelta:    counter(delta, at(1, 2, -1)),
			errAttributes:  gauge("g", at(1, 2, 1, many...)),
			errLong:        gauge("g", at(1, 2, 1, "k="+strings.Repeat("v", maxInstance))),
			errDepth:       gauge("g", `{"asInt":1,"attributes":[{"key":"k","value":`+deep+`}]}`),
			errBounds:      metricJSON("h", "histogram", delta, pointJSON(1, 2, "", `"explicitBounds":[2,1],"bucketCounts":[0,0,0]`)),
			errBuckets:     metricJSON("h", "histogram", delta, pointJSON(1, 2, "", `"bucketCounts":[0`+strings.Repeat(",0", maxBuckets)+`]`)),
			errScale:       metricJSON("h", "exponentialHistogram", delta, pointJSON(1, 2, "", `"scale":21`)),
			errQuantiles:   metricJSON("s", "summary", 0, pointJSON(1, 2, "", `"quantileValues":[{"quantile":"NaN"}]`)),
		} {
			r.wantRejected(1, reason, bad, gauge("good", at(0, 0, 4)))
			if got := r.names("hub.shop"); !slices.Equal(got, []string{"good"}) {
				r.t.Errorf("after %q, names are %q", reason, got)
			}
		}
		r.want("good", values{"0": 4})
	})
}

func TestRepeatsWithinARequest(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.wantRejected(2, errTwice, gauge("g", at(0, 1, 1), at(0, 1, 2)), counter(delta, at(1, 2, 3), at(1, 2, 4)))
		r.want("g", values{"0": 1})

		// A collector has put two exports of one process into one request.
		first := request("service.instance.id=a", counter(delta, at(2, 3, 10)))
		second := request("service.instance.id=a", counter(delta, at(3, 4, 20)))
		r.pushOn(r.conn, strings.TrimSuffix(first, "]}")+","+strings.TrimPrefix(second, `{"resourceMetrics":[`))
		r.want("n", values{"0": 33})
	})
}

func TestOrderOfAttributesMakesNoNewSeries(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.push(counter(delta, at(1, 2, 1, "b=x a=y")))
		r.push(counter(delta, at(2, 3, 2, "a=old a=y b=x")))
		r.want("n", values{"0::a:y,b:x": 3})
	})
}

// secondName returns the one name that begins with "NAME_shape_".
func (r *rig) secondName(name string) string {
	r.t.Helper()
	names := slices.DeleteFunc(r.names("hub.shop"), func(n string) bool { return !strings.HasPrefix(n, name+"_shape_") })
	if len(names) != 1 {
		r.t.Fatalf("%s has no one second name among %q", name, r.names("hub.shop"))
	}
	return names[0]
}

func TestIntegersAndDoublesInOneStream(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.push(counter(delta, at(1, 2, 1)), gauge("g", pointJSON(0, 1, "", `"asDouble":0.5`)))
		before := r.desc("hub.shop.n")
		r.push(counter(delta, pointJSON(2, 3, "", `"asDouble":2`)), gauge("g", at(0, 2, 7)))
		r.want("n", values{"0": 3})
		r.want("g", values{"0": 7})

		reply := r.partial(r.conn, request("service.instance.id=a", counter(delta, pointJSON(3, 4, "", `"asDouble":0.5`))))
		if reply.GetRejectedDataPoints() != 0 || !strings.Contains(reply.GetErrorMessage(), shape.Message) {
			r.t.Errorf("the reply is %v", reply)
		}
		r.want(r.secondName("n"), values{"0": 3.5})
		if r.want("n", values{}); r.desc("hub.shop.n") != before {
			r.t.Error("the descriptor has changed")
		}
	})
}

func TestNewVersionOfAnInstrument(t *testing.T) {
	inBubble(t, func(r *rig) {
		with := func(field string, start, value int64) string {
			return strings.Replace(counter(cumulative, at(start, start+1, value)), "{", "{"+field+",", 1)
		}
		r.push(with(`"description":"old"`, 1, 5))
		r.push(with(`"description":"new"`, 3, 1))
		r.want("n", values{"0": 1})
		r.partial(r.conn, request("service.instance.id=a", with(`"unit":"s"`, 5, 2)))
		r.want(r.secondName("n"), values{"0": 2})
	})
}

func TestValuesAge(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.push(gauge("g", at(0, 1, 1, "k=gone"), at(0, 1, 2, "k=kept")), counter(delta, at(1, 2, 5)))
		desc := r.desc("hub.shop.g")
		r.want("g", values{"0::k:gone": 1, "0::k:kept": 2})
		ids := r.instances(desc)

		time.Sleep(DefaultExpire - time.Second)
		r.push(gauge("g", at(0, 150, 3, "k=kept")))
		time.Sleep(2 * time.Second)
		r.want("g", values{"0::k:kept": 3})
		r.want("n", values{"0": 5})

		time.Sleep(DefaultExpire)
		r.want("g", values{})
		r.want("n", values{})

		// Python's SDK sends nothing while it has no deltas.
		r.push(gauge("g", at(0, 400, 4, "k=kept")), counter(delta, at(399, 400, 1)))
		r.want("n", values{"0": 6})
		r.want("g", values{"0::k:kept": 4})
		for id, name := range r.instances(desc) {
			if ids[id] != name || r.desc("hub.shop.g") != desc {
				r.t.Errorf("%s has come back with other ids", name)
			}
		}

		// Go's SDK sends requests with no metrics instead.
		for range 3 {
			time.Sleep(DefaultExpire / 2)
			r.push()
		}
		r.want("n", values{"0": 6})

		time.Sleep(keepTotals + time.Second)
		synctest.Wait()
		if n := len(r.handler.store.services); n > 0 {
			r.t.Errorf("%d services are still held", n)
		}
	})
}
