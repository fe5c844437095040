package pcpconf

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode"
)

// parse returns the NAME=VALUE settings in a file, and an error for the first
// line that is not one. As in the shell, a later setting replaces an earlier one.
func parse(data []byte) (map[string]string, error) {
	values := make(map[string]string, bytes.Count(data, []byte("=")))
	var firstErr error
	number := 0
	for line := range lines(data) {
		number++
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name, value, err := parseSetting(line)
		if err == nil {
			values[name] = value
		} else if firstErr == nil {
			firstErr = fmt.Errorf("line %d: %w", number, err)
		}
	}
	return values, firstErr
}

// lines splits a file whatever line ends and byte order mark an editor gave it.
func lines(data []byte) iter.Seq[string] {
	text := strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
	return strings.Lines(strings.ReplaceAll(text, "\r", "\n"))
}

func parseSetting(line string) (name, value string, err error) {
	name, value, ok := strings.Cut(line, "=")
	name = strings.TrimSpace(strings.TrimPrefix(name, "export "))
	if !ok || name == "" || strings.ContainsFunc(name, notInName) {
		return "", "", fmt.Errorf("%.40q is not of the form NAME=VALUE", line)
	}
	if value, err = parseValue(value); err != nil {
		return "", "", fmt.Errorf("%.40s: %w", name, err)
	}
	return name, value, nil
}

func notInName(r rune) bool {
	return r > unicode.MaxASCII || r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
}

// parseValue removes the quotes around a value and a comment after it.
// Like PCP's own programs, it expands nothing.
func parseValue(raw string) (string, error) {
	value := strings.TrimSpace(raw)
	if value == "" || value[0] != '"' && value[0] != '\'' {
		for i := 1; i < len(raw); i++ {
			if raw[i] == '#' && (raw[i-1] == ' ' || raw[i-1] == '\t') {
				return strings.TrimSpace(raw[:i]), nil
			}
		}
		return value, nil
	}
	quote := value[0]
	for i := 1; i < len(value); i++ {
		if value[i] != quote {
			continue
		}
		if rest := strings.TrimSpace(value[i+1:]); rest == "" || rest[0] == '#' {
			return value[1:i], nil
		}
	}
	return "", errors.New("the value does not end with the quote that it starts with")
}
