package python

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/cmd/internal/textfile"
)

var errCutShort = errors.New("the file is cut short")

// parsePickles reads a list of strings and then a bool, in Python's pickle
// protocol 0. With an error it returns the names that came before the damage.
func parsePickles(data []byte) (table Table, err error) {
	data, ok := bytes.CutPrefix(bytes.TrimSpace(textfile.Decode(data)), []byte("(l"))
	if !ok {
		return table, errors.New("not a pickled list")
	}
	ended := false
	for len(data) > 0 {
		opcode := data[0]
		if data = data[1:]; strings.IndexByte("a.\r\n", opcode) >= 0 { // these take no argument
			ended = ended || opcode == '.'
			continue
		}
		argument, rest, whole := bytes.Cut(data, []byte("\n"))
		if !whole {
			return table, errCutShort
		}
		argument, data = bytes.TrimSuffix(argument, []byte("\r")), rest
		switch opcode {
		case 'p': // remembers the last object, which no later one repeats
		case 'I':
			table.Numbered = string(argument) == "01"
		case 'V', 'S':
			name, err := decodeString(opcode, argument)
			if err != nil {
				return table, fmt.Errorf("name %d: %w", len(table.Names), err)
			}
			table.Names = append(table.Names, name)
		default:
			return table, fmt.Errorf("unexpected opcode %q after %d names", opcode, len(table.Names))
		}
	}
	if !ended {
		return table, errCutShort
	}
	return table, nil
}

var errEscape = errors.New("invalid escape")

// decodeString reads V, which is Latin-1 with \u and \U escapes, or S, the
// quoted byte string that Python 2 wrote for the names of sources.
func decodeString(opcode byte, s []byte) (string, error) {
	if opcode == 'S' {
		if len(s) < 2 || s[0] != s[len(s)-1] {
			return "", errors.New("invalid quotes")
		}
		name, err := strconv.Unquote(`"` + strings.NewReplacer(`\\`, `\\`, `\'`, `'`, `"`, `\"`).Replace(string(s[1:len(s)-1])) + `"`)
		if err != nil {
			return "", errEscape
		}
		return name, nil
	}
	var name strings.Builder
	name.Grow(len(s))
	for i := 0; i < len(s); i++ {
		if s[i] != '\\' || i+1 == len(s) || s[i+1]|0x20 != 'u' {
			name.WriteRune(rune(s[i]))
			continue
		}
		end := i + len(`\u0000`)
		if s[i+1] == 'U' {
			end += 4
		}
		code, err := strconv.ParseUint(string(s[i+2:min(end, len(s))]), 16, 21)
		if err != nil || end > len(s) {
			return "", errEscape
		}
		name.WriteRune(rune(code))
		i = end - 1
	}
	return name.String(), nil
}
