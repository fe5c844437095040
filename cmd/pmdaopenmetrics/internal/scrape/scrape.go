// Package scrape gets a source's document from a server, a file or a script,
// within the source's limits of time and size.
package scrape

import (
	"bufio"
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
	"unicode/utf8"

	"github.com/pmdago/pmda/cmd/internal/textfile"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
)

// A Scraper scrapes one source, one scrape at a time.
type Scraper struct {
	source *config.Source
	proxy  proxyFunc

	// The client keeps one connection, until a certificate or key is replaced.
	client *http.Client
	stamps [3]config.Stamp
}

// New returns a Scraper for source.
func New(source *config.Source) *Scraper {
	return &Scraper{source: source, proxy: http.ProxyFromEnvironment}
}

// Close closes the connection that a Scraper keeps between scrapes.
func (s *Scraper) Close() {
	if s.client != nil {
		s.client.CloseIdleConnections()
	}
}

// A Reply describes a scrape, as far as it went.
type Reply struct {
	Status  int           // of HTTP, or 0 if there is none
	Size    int           // after decompression
	Writing time.Duration // the time for which the scrape waited for its writer

	// Open says that only a closed connection marked the end, which a cut one does too.
	Open bool
}

// Scrape writes the document to doc as it arrives, decompressed. The time that doc takes
// does not count against the timeout. Errors hold no credentials.
func (s *Scraper) Scrape(ctx context.Context, doc io.Writer) (reply Reply, err error) {
	limits := s.source.Limits
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := time.Duration(limits.Timeout)
	w := &untimedWriter{ctx: ctx, to: doc, reply: &reply, deadline: time.Now().Add(timeout)}
	w.timer = time.AfterFunc(timeout, func() { cancel(fmt.Errorf("timed out after %v (TIMEOUT)", limits.Timeout)) })
	defer w.timer.Stop()

	read := func(r io.Reader) error { return readDocument(w, r, limits.MaxSize, &reply) }
	switch {
	case s.source.Script != "":
		err = runScript(ctx, s.source.Script, read)
	case s.source.File != "":
		err = readFile(s.source.File, read)
	default:
		err = s.get(ctx, &reply, read)
	}
	switch {
	case err == nil:
		return reply, nil
	case ctx.Err() != nil:
		return reply, context.Cause(ctx)
	case s.source.URL != nil:
		return reply, s.withoutSecrets(err)
	}
	return reply, err
}

// An untimedWriter stops the clock of a scrape while it writes.
type untimedWriter struct {
	ctx      context.Context
	to       io.Writer
	reply    *Reply
	timer    *time.Timer
	deadline time.Time // if no time had gone on writing
}

func (w *untimedWriter) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	w.timer.Stop()
	began := time.Now()
	n, err := w.to.Write(p)
	w.timer.Reset(w.deadline.Add(w.reply.Writing).Sub(began))
	w.reply.Size += n
	w.reply.Writing += time.Since(began)
	return n, err
}

// readFile refuses pipes and devices, which could block past any timeout.
func readFile(path string, read func(io.Reader) error) error {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	return read(f)
}

// buffers are those of one scrape. Thousands of small sources would otherwise spend most of their time on garbage.
type buffers struct {
	raw  bufio.Reader
	text [32 << 10]byte
}

var spareBuffers = sync.Pool{New: func() any { return new(buffers) }}

// readDocument recognizes gzip by its first bytes, so that files and scripts may use it too.
func readDocument(doc io.Writer, r io.Reader, limit config.Size, reply *Reply) error {
	b, _ := spareBuffers.Get().(*buffers)
	defer spareBuffers.Put(b)
	// Both sides are limited, as a compressed stream can be endless yet empty.
	raw, plain := &io.LimitedReader{R: r, N: int64(limit) + 1}, &io.LimitedReader{R: &b.raw, N: int64(limit) + 1}
	b.raw.Reset(raw)
	defer b.raw.Reset(nil)

	start, err := b.raw.Peek(2)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	text := io.Reader(plain)
	if len(start) > 0 && (start[0] < ' ' || start[0] >= utf8.RuneSelf) { // It may have a byte order mark.
		text = textfile.NewReader(plain)
	}
	if string(start) == "\x1f\x8b" {
		plain.R, err = gzip.NewReader(&b.raw)
		reply.Open = false // It has a checksum at its end.
	}
	if err == nil {
		_, err = io.CopyBuffer(doc, text, b.text[:])
	}
	switch {
	case raw.N == 0 || plain.N == 0:
		return fmt.Errorf("the document is larger than %v (MAXSIZE)", limit)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the document was cut short")
	}
	return err
}
