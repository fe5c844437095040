package redact

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// URL returns u without its user, password and fragment, and with the values of
// its query masked.
func URL(u *url.URL) string {
	public := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
	public.RawQuery = new(Secrets).addQuery(u.RawQuery)
	return public.String()
}

// AddAddress adds the credentials in a server's address, and returns the address
// without them. It knows URLs, "user:password@host" and "password=value", and
// goes by their punctuation, because a malformed address holds secrets too.
func (s *Secrets) AddAddress(address string) (public string) {
	scheme, rest, isURL := strings.Cut(address, "://")
	if !isURL || strings.ContainsAny(scheme, "@= ") {
		if public = s.addSettings(address); public != address && !strings.Contains(public, "@") {
			return public
		}
		return s.addSettings(s.addLocation(address))
	}
	if _, err := url.Parse(address); err != nil {
		s.MaskQuotations = true // the parser's error quotes pieces of the address
	}
	return s.addSettings(scheme + "://" + s.addLocation(rest))
}

// addLocation takes the part of an address that follows its scheme.
func (s *Secrets) addLocation(location string) (public string) {
	if at := strings.LastIndex(location, "@"); at >= 0 {
		switch user := location[:at]; {
		case !strings.ContainsAny(user, "/?#"):
			s.addUser(user)
			location = location[at+1:]
		case strings.Contains(user, ":"):
			// Either a password is not escaped, or the "@" is in the path or the
			// query. No part is safe to show under both readings.
			s.addUser(user)
			s.addResource(location)
			return Mask
		}
	}
	return s.addResource(location)
}

func (s *Secrets) addResource(resource string) (public string) {
	resource, fragment, _ := strings.Cut(resource, "#")
	s.AddPossible(fragment)
	if path, query, found := strings.Cut(resource, "?"); found {
		return path + "?" + s.addQuery(query)
	}
	return resource
}

func (s *Secrets) addUser(userinfo string) {
	user, password, _ := strings.Cut(userinfo, ":")
	s.AddPossible(user) // a token may stand in its place
	s.AddPossible(unescape(user))
	s.AddPossible(base64.StdEncoding.EncodeToString([]byte(unescape(user) + ":" + unescape(password))))
	s.addWithPieces(password)
}

// addWithPieces adds a password, and the pieces into which a parser may cut it.
func (s *Secrets) addWithPieces(password string) {
	s.Add(password)
	s.Add(unescape(password))
	for piece := range strings.FieldsFuncSeq(password, func(r rune) bool { return strings.ContainsRune("/?#@;&", r) }) {
		s.Add(piece)
	}
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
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
		add := s.AddPossible
		if namesSecret(plainKey) {
			add = s.Add
		}
		add(value)
		add(plain)
	}
	return strings.Join(parameters, "&")
}

// namesSecret reports whether text ends in the name of a secret setting.
func namesSecret(text string) bool {
	text = strings.TrimSpace(text)
	text = strings.ToLower(text[max(0, len(text)-len("password")):])
	return slices.ContainsFunc([]string{"password", "passwd", "pass", "pwd", "secret", "token", "apikey", "api_key"},
		func(name string) bool { return strings.HasSuffix(text, name) })
}

// addSettings adds the value of each setting such as "password=value", as in the
// connection strings of databases, and returns text with those values masked.
func (s *Secrets) addSettings(text string) string {
	var public strings.Builder
	for {
		before, after, found := strings.Cut(text, "=")
		if public.WriteString(before); !found {
			return public.String()
		}
		public.WriteByte('=')
		if text = after; namesSecret(before) && !strings.HasPrefix(after, Mask) {
			var value string
			value, text = cutValue(strings.TrimLeft(after, " "), strings.Contains(before, ";"))
			s.addWithPieces(value)
			public.WriteString(Mask)
		}
	}
}

// cutValue cuts a setting's value, which may be quoted, from the start of text.
func cutValue(text string, semicolons bool) (value, rest string) {
	if text == "" {
		return "", ""
	}
	if kind := strings.IndexByte(`'"{`, text[0]); kind >= 0 {
		for i := 1; i < len(text); i++ {
			switch text[i] {
			case '\\':
				i++
			case `'"}`[kind]:
				return text[1:i], text[i+1:]
			}
		}
		return text[1:], ""
	}
	end := strings.IndexFunc(text, unicode.IsSpace)
	if semicolons {
		end = strings.IndexByte(text, ';')
	}
	if end < 0 {
		return text, ""
	}
	return text[:end], text[end:]
}
