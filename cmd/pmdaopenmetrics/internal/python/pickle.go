package python

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/cmd/internal/textfile"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
)

// parsePickles reads a list of strings and then a bool, in Python's pickle protocol 0, where
// each opcode with an argument ends its line. With an error it returns the names before the damage.
func parsePickles(data []byte) (table Table, err error) {
	text, ok := strings.CutPrefix(strings.TrimSpace(string(textfile.Decode(data))), "(l")
	if !ok {
		return table, errors.New("not a pickled list")
	}
	lines := strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	for _, line := range lines[:len(lines)-1] {
		switch line = strings.TrimLeft(line, "a."); { // These opcodes append a name, and end a pickle.
		case line == "" || line[0] == 'p': // It remembers the last object, which no later one repeats.
		case line[0] == 'I':
			table.Numbered = line == "I01"
		default:
			name, err := decodeString(line)
			if err != nil {
				return table, fmt.Errorf("name %d: %w", len(table.Names), err)
			}
			table.Names = append(table.Names, name)
		}
	}
	if last := lines[len(lines)-1]; strings.TrimLeft(last, "a") != "." {
		return table, errors.New("the file is cut short")
	}
	return table, nil
}

var (
	unicodeEscape = regexp.MustCompile(`\\u[[:xdigit:]]{4}|\\U[[:xdigit:]]{8}`)
	requote       = strings.NewReplacer(`\\`, `\\`, `\'`, `'`, `"`, `\"`)
)

// decodeString reads the opcode V, which has Latin-1 with escapes for the rest, or S, with
// the quoted byte string that Python 2 wrote for the names of sources.
func decodeString(line string) (string, error) {
	switch s := line[1:]; {
	case line[0] == 'V':
		return unicodeEscape.ReplaceAllStringFunc(expo.Latin1(s), func(escape string) string {
			code, _ := strconv.ParseInt(escape[2:], 16, 32) // One that is too large is no character.
			return string(rune(code))
		}), nil
	case line[0] == 'S' && len(s) >= 2 && s[0] == s[len(s)-1]:
		return strconv.Unquote(`"` + requote.Replace(s[1:len(s)-1]) + `"`)
	}
	return "", errors.New("it is no string")
}
