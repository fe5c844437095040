package scrape

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/text"
)

const maxRedirects = 10

// A webClient keeps one connection, until a certificate or key is replaced.
type webClient struct {
	client *http.Client
	stamps [3]config.Stamp
}

func (w *webClient) close() {
	if w.client != nil {
		w.client.CloseIdleConnections()
	}
}

func (w *webClient) get(ctx context.Context, source *config.Source, read func(io.Reader) error) (status int, err error) {
	if err := w.prepare(source); err != nil {
		return 0, err
	}
	req := &http.Request{Method: http.MethodGet, URL: source.URL, Host: source.Header.Get("Host"), Header: defaultHeader()}
	maps.Copy(req.Header, source.Header)
	resp, err := w.client.Do(req.WithContext(ctx))
	if err != nil {
		return 0, withoutURL(err)
	}
	defer resp.Body.Close()

	status = resp.StatusCode
	if status/100 != 2 {
		return status, errors.New(strings.TrimSpace(fmt.Sprintf("HTTP status %d %s", status, http.StatusText(status))))
	}
	switch strings.ToLower(resp.Header.Get("Content-Encoding")) {
	case "", "identity", "gzip", "x-gzip":
	default:
		return status, errors.New("the reply has an encoding other than gzip")
	}
	return status, read(resp.Body)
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
	timeout := time.Duration(source.Limits.Timeout)
	w.client = &http.Client{CheckRedirect: checkRedirect, Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		// Connecting goes on after its request has ended, so it needs limits of its own.
		DialContext:            (&net.Dialer{Timeout: 2 * timeout}).DialContext,
		TLSHandshakeTimeout:    2 * timeout,
		TLSClientConfig:        tlsConfig,
		DisableCompression:     true,
		IdleConnTimeout:        5 * time.Minute,
		MaxResponseHeaderBytes: 1 << 20,
	}}
	return nil
}

// checkRedirect keeps the URL and the configured headers, any of which may be
// a credential, from servers other than the configured one.
func checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	from, to := via[0].URL, req.URL
	upgraded := from.Scheme == "http" && to.Scheme == "https" && from.Port() == "" && to.Port() == ""
	if to.Host != from.Host || to.Scheme != from.Scheme && !upgraded {
		req.Header = defaultHeader()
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

func loadTLS(settings config.TLS) (*tls.Config, error) {
	c := &tls.Config{ServerName: settings.ServerName, MinVersion: tls.VersionTLS12}
	if settings.CAFile != "" {
		pem, err := readPEM(settings.CAFile)
		if err != nil {
			return nil, fmt.Errorf("CAFILE: %w", err)
		}
		if c.RootCAs = x509.NewCertPool(); !c.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("CAFILE: %s holds no certificate in PEM format", settings.CAFile)
		}
	}
	if settings.CertFile != "" {
		cert, err := readPEM(settings.CertFile)
		if err != nil {
			return nil, fmt.Errorf("CERTFILE: %w", err)
		}
		key, err := readPEM(cmp.Or(settings.KeyFile, settings.CertFile))
		if err != nil {
			return nil, fmt.Errorf("KEYFILE: %w", err)
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("CERTFILE and KEYFILE: %w", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
	return c, nil
}

func readPEM(path string) ([]byte, error) {
	var data bytes.Buffer
	err := readFile(path, func(r io.Reader) error {
		_, err := data.ReadFrom(io.LimitReader(r, 16<<20))
		return err
	})
	return text.Trim(text.Normalize(data.Bytes())), err
}
