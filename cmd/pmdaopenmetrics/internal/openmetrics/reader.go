package openmetrics

import (
	"bytes"
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/scrape"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/store"
	"github.com/pmdago/pmda/pcp"
)

// A scraper gets the documents of one source.
type scraper interface {
	Scrape(ctx context.Context, doc *bytes.Buffer) (status int, err error)
	Close()
}

func newScraper(settings *config.Source) scraper { return scrape.New(settings) }

// A reader scrapes a source under one version of its settings.
type reader struct {
	entry     config.Entry
	settings  *config.Source
	invalid   error // why the settings cannot be used
	scraper   scraper
	capacity  *capacity
	connected bool // whether it has a share of the connections; only the scrape under way uses it

	mu    sync.Mutex // guards store, which requests read while a scrape may be under way
	store *store.Store

	// refused is set while the latest document is one that the store refused. It
	// needs no lock, so that requests do not wait while the next is being refused.
	refused atomic.Bool
}

func (a *agent) newReader(entry config.Entry, numbers *ids.Source) *reader {
	settings, err := config.Load(entry, a.limits)
	return &reader{
		entry: entry, settings: settings, invalid: err,
		scraper: a.newScraper(settings), capacity: a.capacity, store: store.New(settings, numbers),
	}
}

// unreadable reports whether the settings are worth loading again though their file is the same.
func (r *reader) unreadable() bool {
	_, is := errors.AsType[config.UnreadableError](r.invalid)
	return is
}

// close must not overlap read.
func (r *reader) close() {
	r.scraper.Close()
	if r.connected {
		r.connected = false
		r.capacity.dropConnection()
	}
}

// withStore calls f with the store locked, unless the store has no samples to serve.
func (r *reader) withStore(f func() error) error {
	if r.refused.Load() {
		return pcp.ErrAgain
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refused.Load() {
		return pcp.ErrAgain
	}
	return f()
}

// A result is the outcome of one scrape.
type result struct {
	store.Report
	err                  error
	code, size           int
	fetchTime, parseTime time.Duration
}

var documents = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// read gets the whole document before it locks the store, so that a slow server holds up no request.
func (r *reader) read(ctx context.Context, beforeUpdate func()) (res result) {
	if r.invalid != nil {
		return result{err: r.invalid}
	}
	doc := documents.Get().(*bytes.Buffer)
	defer documents.Put(doc)
	doc.Reset()

	began := time.Now()
	res.code, res.err = r.scraper.Scrape(ctx, doc)
	if r.connected = r.connected || res.code != 0 && r.capacity.keepConnection(); !r.connected {
		r.scraper.Close()
	}
	if res.err != nil {
		return res
	}
	res.size, res.fetchTime = doc.Len(), time.Since(began)

	beforeUpdate()
	began = time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	res.Report, res.err = r.store.Update(ctx, doc.Bytes())
	r.refused.Store(res.err != nil)
	res.parseTime = time.Since(began)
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
