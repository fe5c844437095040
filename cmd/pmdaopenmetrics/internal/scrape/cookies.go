package scrape

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
)

// These limits keep servers from filling memory with cookies. Browsers have like ones.
const (
	maxCookies    = 50
	maxCookieSize = 4096
)

// A cookieJar holds the cookies of one source. Cookies know no ports or schemes,
// so those of the source's own origin are kept apart from the rest. Only the
// goroutine that scrapes uses it.
type cookieJar struct {
	origin      origin
	own, others *cookiejar.Jar
	known       map[cookieKey]bool
}

type cookieKey struct{ host, urlPath, domain, path, name string }

func newCookieJar(o origin) *cookieJar {
	own, _ := cookiejar.New(nil) // It cannot fail.
	others, _ := cookiejar.New(nil)
	return &cookieJar{origin: o, own: own, others: others, known: map[cookieKey]bool{}}
}

func (j *cookieJar) jarFor(u *url.URL) *cookiejar.Jar {
	if j.origin.covers(u) {
		return j.own
	}
	return j.others
}

func (j *cookieJar) Cookies(u *url.URL) []*http.Cookie { return j.jarFor(u).Cookies(u) }

// SetCookies empties a jar that is full, so that the latest cookies always work.
func (j *cookieJar) SetCookies(u *url.URL, cookies []*http.Cookie) {
	for _, c := range cookies {
		if len(c.Raw) > maxCookieSize {
			continue
		}
		key := cookieKey{u.Host, u.Path, c.Domain, c.Path, c.Name}
		if !j.known[key] && len(j.known) == maxCookies {
			*j = *newCookieJar(j.origin)
		}
		j.known[key] = true
		j.jarFor(u).SetCookies(u, []*http.Cookie{c})
	}
}
