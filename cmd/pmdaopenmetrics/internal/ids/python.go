package ids

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/pmdago/pmda/cmd/internal/textfile"
)

// A PythonTable is one of the Python agent's id files.
type PythonTable struct {
	Names    []string // a name's position is its number
	Numbered bool     // whether clients see an instance's number in front of its name
}

func (l *Ledger) pythonPath(n int) string {
	return filepath.Join(l.path, fmt.Sprintf("%d.%d.py", l.domain, n))
}

// readPython returns the Python agent's table n, or what is left of it. The error
// is for a failure that may pass, after which giving out numbers would lose the old ones.
func (l *Ledger) readPython(n int) (table PythonTable, err error) {
	data, err := os.ReadFile(l.pythonPath(n))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return table, nil
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, syscall.ENOMEM), errors.Is(err, syscall.EIO):
		return table, fmt.Errorf("reading the Python agent's ids: %w", err)
	case err == nil:
		table, err = parsePickles(data)
	}
	if err != nil {
		l.log.Warn("some of the Python agent's ids cannot be carried over", "file", l.pythonPath(n), "kept", len(table.Names), "err", err)
	}
	return table, nil
}

var errCutShort = errors.New("the file is cut short")

// parsePickles reads a list of strings and then a bool, in Python's pickle
// protocol 0. With an error it returns the names that came before the damage.
func parsePickles(data []byte) (table PythonTable, err error) {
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
