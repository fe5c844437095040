package scrape

import (
	"net/url"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/internal/refresh/redact"
)

// PublicURL returns u without its credentials.
func PublicURL(u *url.URL) string { return redact.URL(u) }

// scrub removes a source's credentials from an error message. They can get
// there only by way of a server that repeats the request.
func scrub(message string, source *config.Source) string {
	if source.URL == nil {
		return message
	}
	secrets := redact.Secrets{MaskQuotations: true} // net/http quotes from a reply that it cannot read
	secrets.AddURL(source.URL)
	for _, values := range source.Header {
		for word := range strings.FieldsSeq(values[0]) {
			secrets.AddPossible(word)
		}
	}
	return secrets.Scrub(message)
}
