package main

import (
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

// A workload is so many sources, each with so many names, each with so many series.
type workload struct {
	sources, names, series int
	delay                  time.Duration // before each reply
	churn                  bool          // whether all series are new in each round
	unlabelled             bool          // whether each name is one series without labels
}

// value differs in every round, so that no scrape can be served twice.
func (w workload) value(name, series, round int) int { return 1000*series + name + round }

func (w workload) document(round int) []byte {
	var doc []byte
	first := 0
	if w.churn {
		first = round * w.series
	}
	for m := range w.names {
		doc = fmt.Appendf(doc, "# HELP m%d_total Requests served.\n# TYPE m%d_total counter\n", m, m)
		if w.unlabelled {
			doc = fmt.Appendf(doc, "m%d_total %d\n", m, w.value(m, 0, round))
			continue
		}
		for i := range w.series {
			doc = fmt.Appendf(doc, "m%d_total{code=\"%d\",method=\"GET\",path=\"/api/v1/item/%d\"} %d\n", m, 200+i%5, first+i, w.value(m, i, round))
		}
	}
	return doc
}

// An exporter serves a prepared document, uncompressed, to all sources.
type exporter struct {
	delay time.Duration
	doc   atomic.Pointer[[]byte]
}

func (e *exporter) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	time.Sleep(e.delay)
	doc := *e.doc.Load()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(doc)))
	_, _ = w.Write(doc) // a failure shows as wrong values
}
