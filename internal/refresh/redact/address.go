package redact

import (
	"encoding/base64"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// AddAddress adds all of a server's address that is not plainly public, and returns
// the rest: the scheme and host of a URL, a "host:port", an IP address or a path.
// Of any other address it returns Mask.
func (s *Secrets) AddAddress(address string) (public string) {
	if _, err := netip.ParseAddr(address); err == nil || isHostPort(address) || isPath(address) {
		s.public = address
		return address
	}
	u, err := url.Parse(address)
	if err != nil || !hasPlainHost(u) {
		s.addWords(address)
		s.MaskQuotations = true // A parser's error may quote any piece of it.
		return Mask
	}
	s.AddURL(u)
	if at := strings.LastIndex(address, "@"); at >= 0 {
		_, password, _ := strings.Cut(address[len(u.Scheme)+1:at], ":")
		s.addWords(password) // as it was written
	}
	if u.Host == "" {
		return u.Scheme + "://" + u.Path
	}
	s.AddPossible(u.Path) // Some services take a token in the path.
	for segment := range strings.SplitSeq(u.Path, "/") {
		s.AddPossible(segment)
	}
	return u.Scheme + "://" + u.Host
}

// hasPlainHost reports whether u is a URL whose host, or whose path if it has none,
// cannot be a part of a password. With "@" further on, the password was not escaped.
func hasPlainHost(u *url.URL) bool {
	switch {
	case u.Scheme == "" || strings.Contains(u.Opaque+u.Path+u.RawQuery+u.Fragment, "@"):
		return false
	case u.Host == "":
		return !u.OmitHost && isPath(u.Path)
	default:
		return IsHost(u.Hostname())
	}
}

// IsHost reports whether text has the form of a host's name or IP address.
func IsHost(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil || text != "" && consistsOf(text, ".-_")
}

func isHostPort(text string) bool {
	host, port, _ := net.SplitHostPort(text) // After an error there is no port.
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil && (host == "" || IsHost(host))
}

func isPath(text string) bool {
	return strings.HasPrefix(strings.TrimLeft(text, "."), "/") && consistsOf(text, "/.-_")
}

// consistsOf reports whether text has only letters, digits and the given marks.
func consistsOf(text, marks string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !inWord(r) && !strings.ContainsRune(marks, r) })
}

func inWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// addWords adds text and each word of it, as an error may quote any part.
func (s *Secrets) addWords(text string) {
	plain, _ := url.PathUnescape(text) // It is empty if text is not escaped.
	for _, form := range []string{text, plain} {
		s.Add(form)
		for word := range strings.FieldsFuncSeq(form, func(r rune) bool { return !inWord(r) }) {
			s.Add(word)
		}
	}
}

// AddURL adds what [URL] leaves out of u.
func (s *Secrets) AddURL(u *url.URL) {
	s.public = u.Host
	if u.User != nil {
		user := u.User.Username()
		password, _ := u.User.Password()
		s.AddPossible(user) // A token may stand in its place.
		s.AddPossible(base64.StdEncoding.EncodeToString([]byte(user + ":" + password)))
		s.addWords(password)
	}
	s.AddPossible(u.Fragment)
	s.addQuery(u.RawQuery)
}

// URL returns u without its user, password and fragment, and with the values of
// its query masked.
func URL(u *url.URL) string {
	public := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
	public.RawQuery = new(Secrets).addQuery(u.RawQuery)
	return public.String()
}

// publicParameters select what common exporters serve. Any other parameter
// may be a token, whatever it is called.
var publicParameters = []string{"collect[]", "exclude[]", "format", "match[]", "module", "name[]"}

func (s *Secrets) addQuery(query string) (masked string) {
	parameters := strings.Split(query, "&")
	for i, p := range parameters {
		key, value, _ := strings.Cut(p, "=")
		plainKey, _ := url.QueryUnescape(key)
		switch {
		case p == "" || slices.Contains(publicParameters, plainKey) && !strings.Contains(value, ";"):
			continue
		case strings.Trim(value, "=") == "": // a bare token, perhaps with the padding of base64
			parameters[i], value = Mask, p
		default:
			parameters[i] = key + "=" + Mask
		}
		plain, _ := url.QueryUnescape(value)
		s.Add(value)
		s.Add(plain)
	}
	return strings.Join(parameters, "&")
}
