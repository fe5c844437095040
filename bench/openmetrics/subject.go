package main

import (
	"context"
	"fmt"
	"net/http/httptest"
	"runtime"
	"time"

	"github.com/pmdago/pmda/bench/internal/measure"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/omlab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

var scrapeAtEachFetch = []string{"--max-age", "0", "--refresh", "1h"}

// A subject is one agent on one workload, with a pmcd and an exporter of its own.
type subject struct {
	workload
	python      bool
	flags       []string // of the Go agent
	descriptors int      // how many files it may open; 0 leaves the limit as it is

	seconds []float64 // of each measured fetch
	peak    float64   // bytes resident

	exporter exporter
	server   *httptest.Server
	tree     *pcplab.Tree
	pmcd     *pcplab.PMCD
	client   *pmcd.Client
	ids      []pcp.PMID
	round    int
}

func (s *subject) String() string {
	agent := "Go"
	if s.python {
		agent = "Python"
	}
	if s.sources > 1 {
		return fmt.Sprintf("%s, %d sources of %v, %d series each", agent, s.sources, s.delay, s.names*s.series)
	}
	return fmt.Sprintf("%s, %d x %d", agent, s.names, s.series)
}

// start returns once the agent knows every name.
func (s *subject) start(ctx context.Context, installed *pcplab.PCP) error {
	if err := s.launch(installed); err != nil {
		return err
	}
	return pcplab.Poll(func() error { return s.connect(ctx) })
}

// launch returns once pmcd greets clients.
func (s *subject) launch(installed *pcplab.PCP) (err error) {
	s.exporter.delay = s.delay
	s.exporter.doc.Store(new(s.document(0)))
	s.server = httptest.NewServer(&s.exporter)
	if s.tree, err = installed.NewTree(); err != nil {
		return err
	}
	for i := range s.sources {
		if err := omlab.WriteSource(s.tree, fmt.Sprintf("s%d.url", i), s.server.URL+"\n"); err != nil {
			return err
		}
	}
	config, err := omlab.Go(s.flags...)
	if s.python {
		config, err = omlab.Python(s.tree)
	} else if s.descriptors > 0 {
		config, err = omlab.GoLimited(s.tree, s.descriptors, s.flags...)
	}
	if err != nil {
		return err
	}
	config.Self = true // for pmlogger
	s.pmcd, err = s.tree.StartPMCD(config)
	return err
}

// connect dials anew each time, as pmcd may overlook the Python agent's READY until a client arrives.
func (s *subject) connect(ctx context.Context) error {
	client, err := pmcd.Dial(ctx, "unix", s.pmcd.Socket(), pmcd.Options{Timeout: pcplab.Timeout})
	if err != nil {
		return err
	}
	s.ids = nil
	for i := range s.sources * s.names {
		id, err := client.Lookup(ctx, fmt.Sprintf("openmetrics.s%d.m%d_total", i/s.names, i%s.names))
		if err != nil {
			client.Close()
			return err
		}
		s.ids = append(s.ids, id)
	}
	s.client = client
	return nil
}

func (s *subject) stop() {
	if s.client != nil {
		s.client.Close()
	}
	if s.tree != nil {
		s.tree.Close()
	}
	if s.server != nil {
		s.server.Close()
	}
}

func (s *subject) measure(ctx context.Context) error {
	took, err := s.fetch(ctx)
	s.seconds = append(s.seconds, took.Seconds())
	return err
}

// fetch times one fetch of everything from a new document, and checks every value.
func (s *subject) fetch(ctx context.Context) (time.Duration, error) {
	s.round++
	s.exporter.doc.Store(new(s.document(s.round)))
	runtime.GC()
	began := time.Now()
	result, err := s.client.Fetch(ctx, s.ids...)
	took := time.Since(began)
	if err != nil {
		return 0, err
	}
	for i, vector := range result.Vectors {
		samples, err := vector.Samples(pcp.TypeFloat64)
		if err != nil {
			return 0, fmt.Errorf("%v: %w", s.ids[i], err)
		}
		if len(samples) != s.series {
			return 0, fmt.Errorf("%v has %d values, want %d", s.ids[i], len(samples), s.series)
		}
		for place, sample := range samples {
			series := int(sample.Instance)
			if s.churn {
				series = place
			}
			got, _ := pcp.As[float64](sample.Value)
			if want := s.value(i%s.names, series, s.round); got != float64(want) {
				return 0, fmt.Errorf("%v[%d] is %v, want %d", s.ids[i], sample.Instance, got, want)
			}
		}
	}
	return took, nil
}

// readPeakMemory reads the high-water mark of pmcd's only child.
func (s *subject) readPeakMemory() error {
	agent, err := measure.OnlyChild(s.pmcd.PID())
	if err != nil {
		return err
	}
	s.peak, err = measure.MemoryBytes(agent, "VmHWM")
	return err
}
