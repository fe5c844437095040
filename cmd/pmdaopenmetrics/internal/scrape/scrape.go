// Package scrape gets a source's document from a server, a file or a script,
// within the source's limits of time and size.
package scrape

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/pmdago/pmda/cmd/internal/textfile"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
)

// ErrTimeout reports a scrape that outlasted its source's timeout.
var ErrTimeout = errors.New("timed out")

// A Scraper scrapes one source, one scrape at a time.
type Scraper struct {
	source *config.Source
	web    webClient
}

// New returns a Scraper for source.
func New(source *config.Source) *Scraper {
	return &Scraper{source: source, web: webClient{proxy: http.ProxyFromEnvironment}}
}

// Close closes the connection that a Scraper keeps between scrapes.
func (s *Scraper) Close() { s.web.close() }

// Scrape writes the whole document to doc, decompressed, and returns the HTTP
// status, or 0 if there is none. Its errors hold no credentials.
func (s *Scraper) Scrape(ctx context.Context, doc *bytes.Buffer) (status int, err error) {
	limits := s.source.Limits
	ctx, cancel := context.WithTimeout(ctx, time.Duration(limits.Timeout))
	defer cancel()

	read := func(r io.Reader) error { return readDocument(doc, r, limits.MaxSize) }
	switch {
	case s.source.Script != "":
		err = runScript(ctx, s.source.Script, read)
	case s.source.File != "":
		err = readFile(s.source.File, read)
	default:
		status, err = s.web.get(ctx, s.source, read)
	}
	switch {
	case err == nil:
		return status, nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return status, fmt.Errorf("%w after %v (TIMEOUT)", ErrTimeout, limits.Timeout)
	case ctx.Err() != nil:
		return status, ctx.Err()
	}
	return status, errors.New(scrub(err.Error(), s.source))
}

func readFile(path string, read func(io.Reader) error) error {
	f, err := openRegular(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return read(f)
}

// openRegular refuses pipes and devices, which could block past any timeout.
func openRegular(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		f.Close()
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return f, nil
}

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 32<<10) }}

// readDocument recognizes gzip by its first bytes, so that files and scripts may use it too.
func readDocument(doc *bytes.Buffer, r io.Reader, limit config.Size) error {
	// Both sides are limited, as a compressed stream can be endless yet empty.
	raw := &io.LimitedReader{R: r, N: int64(limit) + 1}
	buffered, _ := readers.Get().(*bufio.Reader)
	defer readers.Put(buffered)
	buffered.Reset(raw)
	defer buffered.Reset(nil)
	plain := &io.LimitedReader{R: buffered, N: int64(limit) + 1}

	magic, err := buffered.Peek(2)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if string(magic) == "\x1f\x8b" {
		plain.R, err = gzip.NewReader(buffered)
	}
	if err == nil {
		_, err = doc.ReadFrom(textfile.NewReader(plain))
	}
	switch {
	case raw.N == 0 || plain.N == 0:
		return fmt.Errorf("the document is larger than %v (MAXSIZE)", limit)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the document was cut short")
	}
	return err
}
