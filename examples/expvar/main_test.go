package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestNumbersAreRecordedAsTheyComeAndGo(t *testing.T) {
	var document atomic.Pointer[string]
	document.Store(new(`{"jobs": {"done": 111}, "queues": [5, 6], "name": "x"}`))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, *document.Load()) }))
	defer server.Close()
	pmcd := pcplab.Start(t, pcplab.Config{
		Agents: []string{pcplab.Pipe("expvar", 487, pcplab.Build(t, "./examples/expvar"), "-url", server.URL)},
		Roots:  []string{pcplab.Dynamic("expvar", 487)}, Self: true,
	})
	pmcd.Await(t, `"index:1"] value 6`, "pminfo", "-f", "expvar")
	logger := pmcd.Record(t, "expvar")
	logger.Await(t, "value 111", "expvar.jobs.done")

	document.Store(new(`{"jobs": {"done": 222, "failed": 333}}`))
	logger.Await(t, "value 333")
	pmcd.Replay(t, logger.Finish(t), "expvar.jobs.done")
}
