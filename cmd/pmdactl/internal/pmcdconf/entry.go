package pmcdconf

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// A Kind is a way for pmcd to reach an agent, spelled as in pmcd.conf.
type Kind string

// The kinds of agent.
const (
	DSO  Kind = "dso"
	Pipe Kind = "pipe"
	Unix Kind = "unix"
	Inet Kind = "inet"
	IPv6 Kind = "ipv6"
)

// IsSocket reports whether an agent of this kind listens for pmcd.
func (k Kind) IsSocket() bool { return k == Unix || k == Inet || k == IPv6 }

// MaxLine is the length of the longest line that pmcd is sure to accept.
const MaxLine = 2000

// An Entry is one agent.
type Entry struct {
	Name     string
	Domain   int
	Kind     Kind
	Addr     string   // a socket's path or port
	NotReady bool     // a pipe agent that announces when it is ready
	Command  []string // none for a service that is listening already; a DSO's entry point and path
}

// Channel describes how pmcd reaches the agent, such as "pipe" or "inet:4000".
func (e Entry) Channel() string {
	if e.Kind.IsSocket() {
		return string(e.Kind) + ":" + e.Addr
	}
	return string(e.Kind)
}

// Plain reports whether word reaches an agent unchanged, whether pmcd starts
// the agent or pmdaroot does, which splits at spaces and ignores quotes.
func Plain(word string) bool {
	return word != "" && !strings.Contains(word, " ") && quotable(word) && !strings.Contains(word, "#")
}

func quotable(word string) bool {
	return !strings.ContainsAny(word, `"\`) && !strings.ContainsFunc(word, unicode.IsControl)
}

// Line returns the entry as a line of pmcd.conf, without a line ending.
func (e Entry) Line() (string, error) {
	fields := [][]string{{e.Name}, {strconv.Itoa(e.Domain)}}
	switch {
	case e.Kind.IsSocket():
		fields = append(fields, []string{"socket"}, []string{string(e.Kind), e.Addr})
	case e.Kind == DSO:
		fields = append(fields, []string{"dso"})
	case e.NotReady:
		fields = append(fields, []string{"pipe"}, []string{"binary", "notready"})
	default:
		fields = append(fields, []string{"pipe"}, []string{"binary"})
	}
	if len(e.Command) > 0 {
		fields = append(fields, e.Command)
	}
	columns := make([]string, len(fields))
	for i, words := range fields {
		for _, word := range words {
			if word == "" || !quotable(word) {
				return "", fmt.Errorf("pmcd.conf cannot hold %q: it is empty or has a quote, backslash or control character", word)
			}
			if !Plain(word) {
				word = `"` + word + `"`
			}
			columns[i] += " " + word
		}
		columns[i] = columns[i][1:]
	}
	line := strings.Join(columns, "\t")
	if len(line) > MaxLine {
		return "", fmt.Errorf("pmcd.conf cannot hold a line of over %d bytes", MaxLine)
	}
	return line, nil
}

func parseEntry(words []string) (Entry, error) {
	if len(words) < 5 {
		return Entry{}, errors.New("expected NAME DOMAIN dso|pipe|socket and at least two more words")
	}
	domain, err := strconv.ParseUint(words[1], 10, 9)
	if err != nil {
		return Entry{}, fmt.Errorf("%.40q is not a domain number", words[1])
	}
	e := Entry{Name: words[0], Domain: int(domain), Kind: Kind(strings.ToLower(words[2]))}
	switch e.Kind {
	case DSO:
		e.Command = words[3:]
	case Pipe:
		if e.Command = words[4:]; strings.EqualFold(words[4], "notready") {
			e.NotReady, e.Command = true, words[5:]
		}
	case "socket":
		e.Kind, e.Addr, e.Command = Kind(strings.ToLower(words[3])), words[4], words[5:]
		if !e.Kind.IsSocket() {
			return Entry{}, fmt.Errorf("expected unix, inet or ipv6, not %.40q", words[3])
		}
	default:
		return Entry{}, fmt.Errorf("expected dso, pipe or socket, not %.40q", words[2])
	}
	return e, nil
}

// splitWords splits a line at white space, up to any comment. Double quotes
// group words, and a backslash makes # or " an ordinary character.
func splitWords(line string) ([]string, error) {
	var (
		words          []string
		word           []byte
		inWord, quoted bool
	)
	line += "\n"
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && (line[i+1] == '#' || line[i+1] == '"'):
			i++
			word, inWord = append(word, line[i]), true
		case c == '"':
			quoted, inWord = !quoted, true
		case quoted || !strings.ContainsRune("# \t\r\n\v\f", rune(c)):
			word, inWord = append(word, c), true
		default:
			if inWord {
				words = append(words, string(word))
			}
			if c == '#' {
				return words, nil
			}
			word, inWord = word[:0], false
		}
	}
	if quoted {
		return nil, errors.New("a quote is not closed")
	}
	return words, nil
}
