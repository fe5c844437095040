package scrape

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/internal/refresh/redact"
)

const maxRedirects = 10

func (s *Scraper) get(ctx context.Context, reply *Reply, read func(io.Reader) error) error {
	if err := s.prepare(); err != nil {
		return err
	}
	address := *s.source.URL
	address.User = nil // The transport adds it.
	// Many exporters spell names and bounds differently when asked for OpenMetrics, which would break archives.
	header := http.Header{"Accept": {"*/*"}, "Accept-Encoding": {"gzip"}, "User-Agent": {"pmdaopenmetrics"}}
	req := &http.Request{Method: http.MethodGet, URL: &address, Header: header}
	resp, err := s.client.Do(req.WithContext(ctx))
	if err != nil {
		return errors.Unwrap(err) // This leaves out the URL.
	}
	defer resp.Body.Close()

	status := resp.StatusCode
	reply.Status, reply.Open = status, resp.ContentLength < 0 && len(resp.TransferEncoding) == 0
	if status/100 != 2 {
		return errors.New(strings.TrimSpace(fmt.Sprintf("HTTP status %d %s", status, http.StatusText(status))))
	}
	// Content-Encoding is often wrong, so the body's first bytes decide.
	return read(resp.Body)
}

func (s *Scraper) prepare() error {
	files := s.source.TLS
	stamps := [...]config.Stamp{config.StampOf(files.CAFile), config.StampOf(files.CertFile), config.StampOf(files.KeyFile)}
	if s.client != nil && stamps == s.stamps {
		return nil
	}
	tlsConfig, err := loadTLS(files)
	if err != nil {
		return err
	}
	s.Close()
	transport := newOriginTransport(s.source, tlsConfig, s.proxy)
	s.client, s.stamps = &http.Client{Transport: transport, Jar: newCookieJar(transport.origin), CheckRedirect: checkRedirect}, stamps
	return nil
}

// checkRedirect drops the Referer header, as a URL may hold a credential.
func checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	req.Header.Del("Referer")
	return nil
}

// withoutSecrets removes the source's credentials from an error. They can get there only
// by way of a server that repeats the request.
func (s *Scraper) withoutSecrets(err error) error {
	secrets := redact.Secrets{MaskQuotations: true} // net/http quotes from a reply that it cannot read
	secrets.AddURL(s.source.URL)
	for _, values := range s.source.Header {
		for word := range strings.FieldsSeq(values[0]) {
			secrets.AddPossible(word)
		}
	}
	return errors.New(secrets.Scrub(err.Error()))
}
