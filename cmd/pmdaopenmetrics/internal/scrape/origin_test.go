package scrape

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
)

// redirectOrShow follows the parameter "to", or else shows what the request has of a source's settings.
func redirectOrShow(w http.ResponseWriter, r *http.Request) {
	if to := r.FormValue("to"); to != "" {
		http.Redirect(w, r, to, http.StatusFound)
		return
	}
	user, password, _ := r.BasicAuth()
	host := strings.TrimSuffix(strings.TrimRight(r.Host, "0123456789"), ":")
	fmt.Fprintf(w, "%s|%s|%s:%s|%s", host, r.Header.Get("X-Key"), user, password, r.Referer())
	if r.TLS != nil {
		fmt.Fprintf(w, "|%s|%d", r.TLS.ServerName, len(r.TLS.PeerCertificates))
	}
}

func withCredentials(address string) *config.Source {
	source := web(strings.Replace(address, "//", "//me:p%2Fw@", 1))
	source.Header.Set("X-Key", "k")
	source.Header.Set("Host", "shop.invalid")
	return source
}

// serveTLS returns a server that asks for a client certificate, and the settings that give it one.
func serveTLS(t *testing.T, handler http.HandlerFunc) (string, config.TLS) {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)
	cert, key := selfSigned("client")
	return server.URL, config.TLS{
		CAFile: file(t, encodePEM("CERTIFICATE", server.Certificate().Raw)), CertFile: file(t, cert+key), ServerName: server.Certificate().DNSNames[0],
	}
}

func TestSettingsStayWithTheirOrigin(t *testing.T) {
	t.Parallel()
	own, settings := serveTLS(t, redirectOrShow)
	other, _ := serveTLS(t, redirectOrShow)
	all, none := "200 shop.invalid|k|me:p/w||"+settings.ServerName+"|1", "200 127.0.0.1||:|"
	for to, want := range map[string]string{
		"":                       all,
		"/moved":                 all,
		own + "/moved":           all,
		other + "/?to=" + own:    all,
		other:                    none + "||0",
		other + "/?to=/moved":    none + "||0",
		serve(t, redirectOrShow): none,
	} {
		source := withCredentials(own + "/?to=" + url.QueryEscape(to))
		source.TLS = settings
		if got := outcome(t, New(source)); got != want {
			t.Errorf("redirected to %q: got %q, want %q", to, got, want)
		}
	}
}

func TestOrigins(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"https://h:443", "https://H/x"}:      true,
		{"http://H", "HTTP://h:080"}:          true,
		{"http://[::1]:9", "http://[0::1]:9"}: true,
		{"http://h:80", "https://h"}:          true,
		{"https://h", "http://h"}:             false,
		{"https://h", "http://h:443"}:         false,
		{"http://h:9", "https://h:9"}:         false,
		{"http://h", "http://h:81"}:           false,
		{"http://h", "https://sub.h"}:         false,
	} {
		if got := originOf(must(url.Parse(pair[0]))).covers(must(url.Parse(pair[1]))); got != want {
			t.Errorf("%s covers %s: got %v", pair[0], pair[1], got)
		}
	}
}

// The proxies answer by themselves, and pass nothing on.
func TestProxyIsAskedForTheSourcesOwnServer(t *testing.T) {
	t.Parallel()
	proxy := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.RequestURI, " ")
		redirectOrShow(w, r)
	}
	own := serve(t, redirectOrShow)
	secure, settings := serveTLS(t, proxy)
	want := "200 " + own + "/a%2Fb?x=1 127.0.0.1|k|me:p/w|"
	for address, want := range map[string]string{serve(t, proxy): want, secure: want + "||0"} {
		source := withCredentials(own + "/a%2Fb?x=1")
		source.TLS = settings
		s := New(source)
		s.proxy = http.ProxyURL(must(url.Parse(address)))
		if got := outcome(t, s); got != want {
			t.Errorf("through %s: got %q, want %q", address, got, want)
		}
	}
}

func TestCookies(t *testing.T) {
	t.Parallel()
	show := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Cookie")) }
	other := serve(t, show)
	own := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, err := r.Cookie("session"); err == nil {
			show(w, r)
			return
		}
		http.SetCookie(w, &http.Cookie{Name: "session", Value: "1"})
		http.Redirect(w, r, r.FormValue("to"), http.StatusFound)
	})
	for to, want := range map[string]string{"/in": "200 mine=2; session=1", other: "200 "} {
		source := web(own + "/?to=" + to)
		source.Header.Set("Cookie", "mine=2")
		if got := outcome(t, New(source)); got != want {
			t.Errorf("redirected to %q: got %q, want %q", to, got, want)
		}
	}

	u := must(url.Parse(own))
	jar := newCookieJar(originOf(u))
	for i := range 3*maxCookies + 1 {
		jar.SetCookies(u, []*http.Cookie{{Name: fmt.Sprint("c", i), Value: "1"}})
	}
	if got := fmt.Sprint(jar.Cookies(u)); got != "[c150=1]" {
		t.Errorf("a jar that overflowed holds %s", got)
	}
}
