package redact

import (
	"cmp"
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
	if at := strings.LastIndex(address, "@"); at >= 0 {
		_, password, _ := strings.Cut(address[len(u.Scheme)+1:at], ":")
		s.addWords(password) // as it was written
	}
	public = u.Scheme + "://" + cmp.Or(u.Host, u.Path)
	if u.Host == "" {
		u.Path = "" // It stands in for the host.
	}
	s.AddURL(u)
	s.AddPossible(u.Path)
	return public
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

// AddURL adds all of a URL that is not plainly public, and returns the rest. That has no user,
// password or fragment, and masks for what may be a token in the path or the query.
func (s *Secrets) AddURL(u *url.URL) (public string) {
	s.public = u.Host
	if u.User != nil {
		user := u.User.Username()
		password, _ := u.User.Password()
		s.AddPossible(user) // A token may stand in its place.
		s.AddPossible(base64.StdEncoding.EncodeToString([]byte(user + ":" + password)))
		s.addWords(password)
	}
	s.AddPossible(u.Fragment)
	shown := url.URL{Scheme: u.Scheme, Host: u.Host, Path: s.addPath(u.EscapedPath()), RawQuery: s.addQuery(u.RawQuery)}
	return shown.String()
}

// publicWords are the longer parts of paths that common exporters use.
var publicWords = []string{
	"actuator", "application", "bucket", "cadvisor", "cluster", "exporter", "federate", "internal", "manage", "management",
	"metric", "metrics", "monitor", "monitoring", "openmetrics", "probes", "prometheus", "resource", "scrape",
	"server-status", "status", "system", "telemetry",
}

// isPublicSegment reports whether a part of a path is too short to be a token, as "api" and "v1" are, or
// is a usual word with at most a file's extension. Package regexp would cost every agent memory.
func isPublicSegment(segment string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	if len(segment) < distinctive && strings.Trim(segment, letters+"0123456789._-") == "" {
		return true
	}
	word, extension, _ := strings.Cut(strings.TrimPrefix(segment, "_"), ".")
	return slices.Contains(publicWords, word) && len(extension) <= 4 && strings.Trim(extension, letters) == ""
}

func (s *Secrets) addPath(escaped string) (masked string) {
	segments := strings.Split(escaped, "/")
	for i, segment := range segments {
		if !isPublicSegment(segment) {
			plain, _ := url.PathUnescape(segment)
			s.Add(segment)
			s.Add(plain)
			segments[i] = Mask
		}
	}
	return strings.Join(segments, "/")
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
