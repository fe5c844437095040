package scrape

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
)

const mask = "xxxxx"

// publicParameters select what common exporters serve. Any other parameter
// may be a token, whatever it is called.
var publicParameters = []string{"collect[]", "exclude[]", "format", "match[]", "module", "name[]"}

// PublicURL returns u without its user, password and fragment, and with the
// values of its query masked.
func PublicURL(u *url.URL) string {
	public := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
	public.RawQuery, _ = maskQuery(u.RawQuery)
	return public.String()
}

func maskQuery(query string) (masked string, hidden []string) {
	parameters := strings.Split(query, "&")
	for i, p := range parameters {
		key, value, _ := strings.Cut(p, "=")
		plainKey, _ := url.QueryUnescape(key)
		switch {
		case p == "" || slices.Contains(publicParameters, plainKey) && !strings.Contains(value, ";"):
		case strings.Trim(value, "=") == "": // a bare token, perhaps with the padding of base64
			parameters[i], hidden = mask, append(hidden, p)
		default:
			parameters[i], hidden = key+"="+mask, append(hidden, value)
		}
	}
	return strings.Join(parameters, "&"), hidden
}

// quotation matches what net/http quotes from a reply that it cannot read.
var quotation = regexp.MustCompile(`"(\\.|[^"\\])*"`)

// scrub removes a source's credentials from an error message. They can get
// there only by way of a server that repeats the request.
func scrub(message string, source *config.Source) string {
	if source.URL == nil {
		return message
	}
	message = quotation.ReplaceAllString(message, `"`+mask+`"`)
	_, secrets := maskQuery(source.URL.RawQuery)
	if user := source.URL.User; user != nil {
		password, _ := user.Password()
		secrets = append(secrets, user.Username(), password, base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	for _, values := range source.Header {
		secrets = append(secrets, strings.Fields(values[0])...)
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		if len(secret) >= 6 { // shorter ones would match innocent words and numbers
			message = strings.ReplaceAll(message, secret, mask)
		}
	}
	return message
}
