// Package redact keeps credentials out of the addresses and error messages that
// reach metrics, labels and the log.
package redact

import (
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Mask stands in for whatever is hidden.
const Mask = "xxxxx"

// distinctive is the length from which a string is unlikely to occur by chance.
const distinctive = 6

// Secrets are the credentials of one server. The zero value has none. Once they
// are added, Scrub may be called from any goroutine.
type Secrets struct {
	// MaskQuotations also hides all text in double quotes, for messages that may
	// quote any part of a request.
	MaskQuotations bool

	known  []string
	public string // the host or the path, which is shown even if a short secret is a word of it
}

// Add adds a password or a token, with the escaped forms in which a message may
// have it. A short one is masked only where it stands as a whole word.
func (s *Secrets) Add(secret string) {
	if secret == "" {
		return
	}
	s.known = append(s.known, secret)
	quoted := strconv.Quote(secret)
	for _, form := range []string{quoted[1 : len(quoted)-1], url.QueryEscape(secret), url.PathEscape(secret), url.User(secret).String()} {
		if form != secret {
			s.known = append(s.known, form)
		}
	}
}

// AddPossible adds what may or may not be a secret, such as a user's name. A
// short one is left out, as it would match innocent words and numbers.
func (s *Secrets) AddPossible(text string) {
	if len(text) >= distinctive {
		s.Add(text)
	}
}

// Scrub returns message without the secrets. As it may hold addresses other than the
// known one, a URL loses all but its host, and a setting such as "password=" its value.
func (s *Secrets) Scrub(message string) string {
	message = s.maskKnown(message)
	if s.MaskQuotations {
		message = maskQuotations(message)
	}
	words := strings.Split(message, " ")
	for i, word := range words {
		if address := strings.Trim(word, "\"':,()\n"); strings.Contains(address, "://") {
			words[i] = strings.Replace(word, address, new(Secrets).AddAddress(address), 1)
		} else if setting, _, found := strings.Cut(word, "="); found && namesSecret(word) {
			words[i] = setting + "=" + Mask
		}
	}
	return strings.Join(words, " ")
}

func namesSecret(settings string) bool {
	return slices.ContainsFunc([]string{"password=", "passwd=", "pass=", "pwd=", "secret=", "token=", "key="},
		func(name string) bool { return strings.Contains(strings.ToLower(settings), name) })
}

// maskQuotations hides the rest of the message too if a quotation is not closed.
func maskQuotations(message string) string {
	var masked strings.Builder
	for {
		before, _, found := strings.Cut(message, `"`)
		if !found {
			return masked.String() + message
		}
		masked.WriteString(before + `"` + Mask + `"`)
		quoted, err := strconv.QuotedPrefix(message[len(before):])
		if err != nil {
			return masked.String()
		}
		message = message[len(before)+len(quoted):]
	}
}

// maskKnown finds every secret before it masks any, since secrets may overlap.
func (s *Secrets) maskKnown(message string) string {
	hidden, public := make([]bool, len(message)), make([]bool, len(message))
	for start, end := range occurrences(message, s.public) {
		for k := start; k < end; k++ {
			public[k] = true
		}
	}
	for _, secret := range s.known {
		for start, end := range occurrences(message, secret) {
			if inHost := public[start] && public[end-1]; len(secret) >= distinctive || !inHost && isWholeWord(message, start, end) {
				for k := start; k < end; k++ {
					hidden[k] = true
				}
			}
		}
	}
	var masked strings.Builder
	for i := range len(message) {
		if !hidden[i] {
			masked.WriteByte(message[i])
		} else if i == 0 || !hidden[i-1] {
			masked.WriteString(Mask)
		}
	}
	return masked.String()
}

// occurrences yields the start and the end of each place where text has part.
func occurrences(text, part string) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for start := 0; part != ""; start++ {
			i := strings.Index(text[start:], part)
			if start += i; i < 0 || !yield(start, start+len(part)) {
				return
			}
		}
	}
}

func isWholeWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	return !inWord(before) && !inWord(after)
}
