// Package redact keeps credentials out of the addresses and error messages that
// reach metrics, labels and the log.
package redact

import (
	"net/url"
	"strconv"
	"strings"
	"unicode"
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

	known []string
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

// Scrub returns message without the secrets, and without the credentials of any
// other URL or connection string that it holds.
func (s *Secrets) Scrub(message string) string {
	message = s.maskKnown(message)
	if s.MaskQuotations {
		message = maskQuotations(message)
	}
	var others Secrets
	words := strings.Split(message, " ")
	for i, word := range words {
		if strings.Contains(word, "://") {
			address := strings.TrimRight(word, "\"':,)\n")
			words[i] = others.AddAddress(address) + word[len(address):]
		}
	}
	return others.addSettings(strings.Join(words, " "))
}

// maskKnown finds every secret before it masks any, since secrets may overlap.
func (s *Secrets) maskKnown(message string) string {
	hidden := make([]bool, len(message))
	for _, secret := range s.known {
		for start := 0; ; start++ {
			i := strings.Index(message[start:], secret)
			if i < 0 {
				break
			}
			start += i
			if end := start + len(secret); len(secret) >= distinctive || isWholeWord(message, start, end) {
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

func isWholeWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	return !unicode.IsLetter(before) && !unicode.IsDigit(before) && !unicode.IsLetter(after) && !unicode.IsDigit(after)
}

func maskQuotations(message string) string {
	var masked strings.Builder
	for {
		open := strings.IndexByte(message, '"')
		if open < 0 {
			return masked.String() + message
		}
		masked.WriteString(message[:open] + `"` + Mask + `"`)
		_, message = cutValue(message[open:], false)
	}
}
