package instcache

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/internal/state/statedir"
)

// This file is the format of DOMAIN.SERIAL, which the C library shares.

const (
	cacheVersion = 2
	// maxText is the room for key and name in the longest line that C reads.
	maxText = 1022 - len("2147483647 4294967295 ")
	// standIn and the id are the first word filed for a name that C cannot read.
	standIn    = "pmdago:"
	maxExcerpt = 80
)

// A header is the first line of the file.
type header struct {
	reuse bool // pmdaCache's mode 1: ids have not been given in ascending order
	maxID int32
}

func (h header) mode() int {
	if h.reuse {
		return 1
	}
	return 0
}

func (h header) firstLine() []byte {
	return fmt.Appendf(nil, "%d %d %d\n", cacheVersion, h.mode(), h.maxID)
}

// parseHeader returns the header and the version, about which alone it is sure
// if that is beyond cacheVersion.
func parseHeader(line []byte) (header, uint32, error) {
	f := statedir.Fields{Rest: line}
	version := f.Uint()
	mode, maxID := f.Uint(), uint32(math.MaxInt32)
	if version != 1 {
		maxID = f.Uint()
	}
	if f.End() != nil || version == 0 || mode > 1 || maxID > math.MaxInt32 {
		return header{}, version, fmt.Errorf("want a header such as \"2 0 2147483647\", not %.40q", line)
	}
	return header{reuse: mode == 1, maxID: int32(maxID)}, version, nil
}

// filed returns the key and name under which C knows an instance, and whether
// the record can be had back from them. If not, the journal must keep it.
func (r *record) filed(numbered bool) (key, name string, whole bool) {
	key, name, whole = r.key, cmp.Or(r.alias, r.name), r.alias == ""
	if numbered {
		name, whole = numberedName(r.id, r.name), !strings.Contains(r.name, "\x00")
	}
	if keyedLength(key, name) > maxText {
		key, whole = "", false
	}
	if key == "" && strings.HasPrefix(name, "[") {
		key = name // C takes the first bracket for a key, and this is its default one
	}
	if keyedLength(key, name) > maxText || !readableByC(name) || strings.HasPrefix(name, standIn) {
		return "", standIn + strconv.Itoa(int(r.id)) + " " + strconv.QuoteToASCII(name[:min(len(name), maxExcerpt)]), false
	}
	return key, name, whole
}

func keyedLength(key, name string) int {
	if key == "" {
		return len(name)
	}
	return len("[] ") + 2*len(key) + len(name)
}

// readableByC also refuses a final CR, which we would take for a CRLF line end.
func readableByC(name string) bool {
	return name != "" && !statedir.IsSpace(name[0]) && name[len(name)-1] != '\r' && strings.IndexByte(name, '\n') < 0
}

func appendIDAndStamp(b []byte, r *record) []byte {
	b = append(strconv.AppendInt(b, int64(r.id), 10), ' ')
	return strconv.AppendUint(b, uint64(r.stamp), 10)
}

func parseIDAndStamp(f *statedir.Fields) record {
	id := f.Uint()
	if id > math.MaxInt32 {
		f.Fail(fmt.Errorf("the id %d is too large", id))
	}
	return record{id: int32(id), stamp: f.Uint()}
}

func appendLine(b []byte, r *record, key, name string) []byte {
	b = append(appendIDAndStamp(b, r), ' ')
	if key != "" {
		b = append(hex.AppendEncode(append(b, '['), []byte(key)), "] "...)
	}
	return append(append(b, name...), '\n')
}

// parseLine returns a record with the filed key and name.
func parseLine(line []byte) (record, error) {
	f := statedir.Fields{Rest: line}
	r := parseIDAndStamp(&f)
	// C writes names such as "[kworker/0]" bare, so what is no key is part of the name.
	if afterKey := f; len(f.Rest) > 0 && f.Rest[0] == '[' {
		digits, closed := bytes.CutSuffix(afterKey.Word()[1:], []byte("]"))
		var buf [64]byte
		if key, err := hex.AppendDecode(buf[:0], digits); closed && err == nil && len(key) > 0 && len(afterKey.Rest) > 0 {
			r.key, f = string(key), afterKey
		}
	}
	if len(f.Rest) == 0 {
		f.Fail(errors.New("the name is missing"))
	}
	if bytes.IndexByte(f.Rest, 0) >= 0 {
		f.Fail(errors.New("the name holds a NUL"))
	}
	r.name = string(f.Rest)
	return r, f.Err
}

// unnumbered takes the id off the front of a name from a Numbered domain's file.
func unnumbered(id int32, filed string) string {
	word, rest, _ := strings.Cut(filed, " ")
	if word == strconv.Itoa(int(id)) {
		return rest
	}
	return filed
}
