package openmetrics

import (
	"bytes"
	"context"
	"os"
	"sync"
	"time"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/scrape"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/store"
	"github.com/pmdago/pmda/pcp"
)

// A reader scrapes a source under one version of its settings.
type reader struct {
	entry    config.Entry
	settings *config.Source
	invalid  error // why the settings cannot be used
	scraper  *scrape.Scraper

	mu    sync.Mutex // requests read the store while a scrape may be under way
	store *store.Store
}

func newReader(entry config.Entry, defaults config.Limits, numbers *ids.Source) *reader {
	settings, err := config.Load(entry, defaults)
	return &reader{entry: entry, settings: settings, invalid: err, scraper: scrape.New(settings), store: store.New(settings, numbers)}
}

func (r *reader) close() { r.scraper.Close() }

// A result is the outcome of one scrape.
type result struct {
	store.Report
	err                  error
	code, size           int
	fetchTime, parseTime time.Duration
}

var documents = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// read gets the whole document before it locks the store, so that a slow server holds up no request.
func (r *reader) read(ctx context.Context) (res result) {
	if r.invalid != nil {
		return result{err: r.invalid}
	}
	doc := documents.Get().(*bytes.Buffer)
	defer documents.Put(doc)
	doc.Reset()

	began := time.Now()
	if res.code, res.err = r.scraper.Scrape(ctx, doc); res.err != nil {
		return res
	}
	res.size, res.fetchTime = doc.Len(), time.Since(began)

	r.mu.Lock()
	defer r.mu.Unlock()
	res.Report, res.err = r.store.Update(ctx, doc.Bytes())
	res.parseTime = time.Since(began) - res.fetchTime
	return res
}

// clusterLabels says where the source's metrics come from.
func (r *reader) clusterLabels() pcp.Labels {
	labels := pcp.Labels{pcp.NewLabel("source", r.entry.Name)}
	if r.settings.Script != "" {
		return append(labels, pcp.NewLabel("script", r.settings.Script))
	}
	host, address := "localhost", "file://"+r.settings.File
	if u := r.settings.URL; u != nil {
		host, address = u.Host, scrape.PublicURL(u)
	}
	if local, err := os.Hostname(); err == nil && host == "localhost" {
		host = local
	}
	return append(labels, pcp.NewLabel("hostname", host), pcp.NewLabel("url", address))
}
