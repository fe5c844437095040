package receiver

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
)

var (
	errBrowser = refuse(http.StatusForbidden, "the request comes from a web page")
	errHost    = refuse(http.StatusForbidden, "on loopback, the endpoint must be an IP address, localhost or this host's name")
	errToken   = refuse(http.StatusUnauthorized, `the request needs the hub's token, in the header "Authorization: Bearer TOKEN"`)
)

// admit decides whose requests are read. The table of services then decides which names each may have.
func (h *handler) admit(r *http.Request, conn *connection) error {
	switch {
	// Browsers add these, and a page cannot remove them. Node's fetch sends neither.
	case len(r.Header["Origin"]) > 0 || len(r.Header["Sec-Fetch-Site"]) > 0:
		return errBrowser
	case h.Token != "" && h.hasToken(r):
		return nil
	case conn.unknown != nil:
		return refuse(http.StatusForbidden, "cannot tell which user owns the connection, so it needs a token: %v", conn.unknown)
	case conn.uid == services.TokenUser:
		return errToken
	case !h.isThisHost(r.Host):
		return errHost
	}
	return nil
}

func (h *handler) hasToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Hashes are compared, so that the time taken does not show the token's length.
	got, want := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(h.Token))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// isThisHost is false for a name that a web page's own DNS has pointed at loopback.
func (h *handler) isThisHost(hostPort string) bool {
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostPort}).Hostname()), ".")
	_, notAddress := netip.ParseAddr(host)
	return notAddress == nil || host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") || strings.EqualFold(host, h.Hostname)
}
