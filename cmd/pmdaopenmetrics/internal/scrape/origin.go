package scrape

import (
	"cmp"
	"crypto/tls"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
)

// An origin is the scheme, host and port of a URL, each in one spelling.
type origin struct{ scheme, host, port string }

var defaultPorts = map[string]string{"http": "80", "https": "443"}

func originOf(u *url.URL) origin {
	o := origin{u.Scheme, strings.ToLower(u.Hostname()), strings.TrimLeft(cmp.Or(u.Port(), defaultPorts[u.Scheme]), "0")}
	if address, err := netip.ParseAddr(o.host); err == nil {
		o.host = address.String()
	}
	return o
}

// covers reports whether u is at o, or at the same host after the usual move
// from port 80 to https.
func (o origin) covers(u *url.URL) bool {
	to := originOf(u)
	return to == o || o == origin{"http", to.host, "80"} && to == origin{"https", to.host, "443"}
}

// A proxyFunc returns the proxy for a request, or nil.
type proxyFunc func(*http.Request) (*url.URL, error)

// An originTransport adds a source's credentials and settings to each request
// for the source's own origin. The http.Client above it never sees them, and so
// cannot copy them to a redirect.
type originTransport struct {
	source      *config.Source
	origin      origin
	proxy       proxyFunc
	own, others *http.Transport
}

func newOriginTransport(source *config.Source, settings *tls.Config, proxy proxyFunc) *originTransport {
	// Connecting goes on after its request has ended, so it needs limits of its own.
	dialer := &net.Dialer{Timeout: 2 * time.Duration(source.Limits.Timeout)}
	anonymous := &tls.Config{RootCAs: settings.RootCAs, MinVersion: settings.MinVersion}
	transport := func(settings *tls.Config) *http.Transport {
		return &http.Transport{
			Proxy:                  proxy,
			DialContext:            dialer.DialContext,
			TLSHandshakeTimeout:    dialer.Timeout,
			TLSClientConfig:        settings,
			DisableCompression:     true,
			IdleConnTimeout:        5 * time.Minute,
			MaxResponseHeaderBytes: 1 << 20,
		}
	}
	t := &originTransport{source: source, origin: originOf(source.URL), proxy: proxy, own: transport(settings), others: transport(anonymous)}
	t.others.DisableKeepAlives = true
	if t.proxyScheme(&http.Request{URL: source.URL}) == "https" {
		// Otherwise the proxy would get the server name and the client certificate.
		t.own.DialTLSContext = (&tls.Dialer{NetDialer: dialer, Config: anonymous}).DialContext
	}
	return t
}

// proxyScheme returns "" if req needs no proxy.
func (t *originTransport) proxyScheme(req *http.Request) string {
	if proxy, _ := t.proxy(req); proxy != nil { // The transport reports any error.
		return proxy.Scheme
	}
	return ""
}

func (t *originTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if !t.origin.covers(req.URL) {
		return t.others.RoundTrip(req)
	}
	req = req.Clone(req.Context())
	if user := t.source.URL.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	fromServer := req.Cookies()
	maps.Copy(req.Header, t.source.Header.Clone())
	if t.source.Header.Get("Cookie") != "" {
		for _, cookie := range fromServer {
			if _, err := req.Cookie(cookie.Name); err != nil {
				req.AddCookie(cookie)
			}
		}
	}
	if host := t.source.Header.Get("Host"); host != "" {
		req.Host = host
		if req.URL.Scheme == "http" && strings.HasPrefix(t.proxyScheme(req), "http") {
			// Otherwise net/http would ask the proxy for the server that the header names.
			req.URL.Opaque = "//" + req.URL.Host + cmp.Or(req.URL.EscapedPath(), "/")
		}
	}
	return t.own.RoundTrip(req)
}

// CloseIdleConnections is for http.Client to call.
func (t *originTransport) CloseIdleConnections() { t.own.CloseIdleConnections() }
