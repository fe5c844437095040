package openmetrics

import (
	"context"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/decode"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/scrape"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/refresh"
	"github.com/pmdago/pmda/internal/refresh/redact"
	"github.com/pmdago/pmda/pcp"
)

// A document that fails is not fetched again for restPerParse times as long as reading
// it took, up to longestParseRest.
const (
	restPerParse     = 10
	longestParseRest = 30 * time.Second
)

// A scraper gets the documents of one source.
type scraper interface {
	Scrape(ctx context.Context, doc io.Writer) (scrape.Reply, error)
	Close()
}

func newScraper(settings *config.Source) scraper { return scrape.New(settings) }

// A capacity shares the process's file descriptors among the sources.
type capacity struct {
	requests, scripts *refresh.Pool
	connections       *quota.Quota // those that stay open between scrapes
}

// newCapacity leaves each request two descriptors, and each script the six that it needs while it starts.
func newCapacity() capacity {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // After a failure, the usual limit stands.
	descriptors := int(max(min(limit.Cur, 1<<14), 24))
	return capacity{
		requests: refresh.NewPool(512, descriptors/4), scripts: refresh.NewPool(64, descriptors/24),
		connections: quota.New("the agent", quota.Amount{quota.Connections: descriptors / 8}),
	}
}

var oneConnection = quota.Amount{quota.Connections: 1}

// A connection is the scraper for one version of a source's settings.
type connection struct {
	scraper
	settings *settings
	kept     bool // it has a share of the connections
}

func (s *source) disconnect() {
	if c := &s.connection; c.kept { // Any other is closed after each scrape.
		c.Close()
		c.kept = false
		s.agent.connections.Release(oneConnection)
	}
}

// A result is the outcome of one scrape.
type result struct {
	decode.Report
	scrape.Reply
	fetchTime, parseTime time.Duration
}

// scrape is the source's job. It reads a document, and serves that.
func (s *source) scrape(ctx context.Context) (_ struct{}, err error) {
	s.agent.scraping.RLock()
	defer s.agent.scraping.RUnlock()
	scrapeCtx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()

	s.began.Store(new(time.Now()))
	s.describePythons()
	current := s.settings.Load()
	if s.latest = (result{}); current.invalid != nil {
		return struct{}{}, current.invalid
	}
	doc := s.metrics.Begin(current.Source)
	defer func() {
		doc.Close()
		s.latest.Report = doc.Report
	}()
	if err := s.read(scrapeCtx, current, doc); err != nil {
		return struct{}{}, &refresh.CostlyError{Err: err, Pause: min(restPerParse*s.latest.parseTime, longestParseRest)}
	}
	s.betweenFetches(ctx, func() {
		began := time.Now()
		if doc.Commit(current.labels); s.place.Load() == 0 {
			s.place.Store(s.agent.listed.Add(1))
		}
		s.latest.parseTime += time.Since(began)
	})
	return struct{}{}, nil
}

func (s *source) read(ctx context.Context, current *settings, doc *decode.Document) (err error) {
	c, r := &s.connection, &s.latest
	if c.settings != current {
		s.disconnect()
		c.scraper, c.settings = s.agent.newScraper(current.Source), current
	}
	began := time.Now()
	r.Reply, err = c.Scrape(ctx, doc)
	if c.kept = c.kept || r.Status != 0 && s.agent.connections.Take(oneConnection) == nil; !c.kept {
		c.Close()
	}
	if r.parseTime = r.Writing; err != nil {
		r.Size = 0
		return err
	}
	r.fetchTime = time.Since(began) - r.Writing
	return doc.End(r.Open)
}

// clusterLabels says where a source's metrics come from.
func clusterLabels(name string, s *config.Source) pcp.Labels {
	labels := pcp.Labels{pcp.NewLabel("source", name)}
	if s.Script != "" {
		return append(labels, pcp.NewLabel("script", s.Script))
	}
	host, address := "localhost", "file://"+s.File
	if s.URL != nil {
		host, address = s.URL.Host, new(redact.Secrets).AddURL(s.URL)
	}
	if host == "localhost" {
		if local, err := os.Hostname(); err == nil {
			host = local
		}
	}
	return append(labels, pcp.NewLabel("hostname", host), pcp.NewLabel("url", address))
}
