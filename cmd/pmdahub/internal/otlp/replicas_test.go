package otlp

import (
	"strings"
	"testing"
	"time"
)

func TestReplicasHaveShortNamesThatARestartReuses(t *testing.T) {
	inBubble(t, func(r *rig) {
		a, b := r.connect(1000), r.connect(1000)
		r.pushOn(a, request("service.instance.id=a", counter(cumulative, at(1, 61, 10))))
		r.pushOn(b, request("service.instance.id=b", counter(cumulative, at(62, 63, 20))))
		r.want("n", values{"0": 10, "1": 20})

		b.Close()
		last := request("service.instance.id=b", counter(cumulative, at(62, 63, 20)))
		r.pushOn(r.connect(1000), request("service.instance.id=c", counter(cumulative, at(64, 65, 1))))
		r.pushOn(r.connect(1000), last) // a late retry
		r.want("n", values{"0": 10, "1": 1})
		if labels := r.labels("hub.shop.n")["1"][1]; !strings.Contains(labels, `"service_instance_id":"c"`) || !strings.Contains(labels, `"replica":"1"`) {
			r.t.Errorf("the labels are %s", labels)
		}

		// It had not gone after all, and takes nobody's place.
		r.pushOn(r.connect(1000), request("service.instance.id=b", counter(cumulative, at(62, 123, 21))))
		r.want("n", values{"0": 10, "1": 1, "2": 21})

		time.Sleep(DefaultExpire + time.Second)
		r.pushOn(a, request("service.instance.id=d", counter(cumulative, at(5, 300, 3))))
		r.want("n", values{"0": 3})
	})
}

func TestRestartBehindACollector(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.pushOn(r.conn, request("service.instance.id=a", counter(cumulative, at(1, 61, 10))))
		r.pushOn(r.conn, request("service.instance.id=b", counter(cumulative, at(30, 90, 20))))
		r.pushOn(r.conn, request("service.instance.id=a", counter(cumulative, at(1, 121, 11))))
		r.pushOn(r.conn, request("service.instance.id=c", counter(cumulative, at(100, 160, 1))))
		r.want("n", values{"0": 11, "1": 1})
	})
}

func TestRestartWithTheSameIDAndAnotherPID(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.pushOn(r.conn, request("service.instance.id=a process.pid=1", counter(cumulative, at(1, 61, 10))))
		r.pushOn(r.connect(1000), request("service.instance.id=a process.pid=2", counter(cumulative, at(62, 63, 1))))
		r.want("n", values{"0": 1})
	})
}

func TestProcessesWithoutIDsAreNotMixed(t *testing.T) {
	for name, temporality := range map[string]int{"cumulative": cumulative, "delta": delta} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				for round := range int64(5) {
					for process, step := range []int64{100, 1} {
						started := int64(1 + 7*process)
						point := at(started, started+60*(round+1), step*(round+1))
						if temporality == delta {
							point = at(started+60*round, started+60*(round+1), step)
						}
						conn := r.connect(1000) // so that only times tell them apart
						r.pushOn(conn, request("", counter(temporality, point)))
						conn.Close()
					}
					r.want("n", values{"0": float64(100 * (round + 1)), "1": float64(round + 1)})
				}
			})
		})
	}
}

func TestProcessesWithoutIDsOrCommonSeries(t *testing.T) {
	inBubble(t, func(r *rig) {
		a, b := r.connect(1000), r.connect(1000)
		r.pushOn(a, request("", counter(cumulative, at(1, 61, 10, "route=a"))))
		r.pushOn(b, request("", counter(cumulative, at(2, 62, 20, "route=b"))))
		r.pushOn(a, request("", counter(cumulative, at(1, 121, 11, "route=a"), at(1, 121, 1, "route=b"))))
		r.want("n", values{"0::route:a": 11, "0::route:b": 1, "1::route:b": 20})

		a.Close()
		r.pushOn(r.connect(1000), request("", counter(cumulative, at(122, 123, 2, "route=a"))))
		r.want("n", values{"0::route:a": 2, "1::route:b": 20})
	})
}
