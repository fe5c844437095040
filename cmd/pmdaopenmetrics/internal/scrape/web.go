package scrape

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
)

const maxRedirects = 10

// A webClient keeps one connection, until a certificate or key is replaced.
type webClient struct {
	proxy  proxyFunc
	client *http.Client
	stamps [3]config.Stamp
}

func (w *webClient) close() {
	if w.client != nil {
		w.client.CloseIdleConnections()
	}
}

func (w *webClient) get(ctx context.Context, source *config.Source, reply *Reply, read func(io.Reader) error) error {
	if err := w.prepare(source); err != nil {
		return err
	}
	address := *source.URL
	address.User = nil // The transport adds it.
	req := &http.Request{Method: http.MethodGet, URL: &address, Header: defaultHeader()}
	resp, err := w.client.Do(req.WithContext(ctx))
	if err != nil {
		return withoutURL(err)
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

// defaultHeader asks for no format: many exporters spell names and bucket
// bounds differently when asked for OpenMetrics, which would break archives.
func defaultHeader() http.Header {
	return http.Header{"Accept": {"*/*"}, "Accept-Encoding": {"gzip"}, "User-Agent": {"pmdaopenmetrics"}}
}

func (w *webClient) prepare(source *config.Source) error {
	var stamps [3]config.Stamp
	for i, path := range [...]string{source.TLS.CAFile, source.TLS.CertFile, source.TLS.KeyFile} {
		if path != "" {
			stamps[i] = config.StampOf(path)
		}
	}
	if w.client != nil && stamps == w.stamps {
		return nil
	}
	tlsConfig, err := loadTLS(source.TLS)
	if err != nil {
		return err
	}
	w.close()
	w.stamps = stamps
	transport := newOriginTransport(source, tlsConfig, w.proxy)
	w.client = &http.Client{Transport: transport, Jar: newCookieJar(transport.origin), CheckRedirect: checkRedirect}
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

func withoutURL(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	return err
}
