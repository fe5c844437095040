package series

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Limits on a JSON document.
const (
	maxDocument = 64 << 20 // bytes
	maxDepth    = 32
	maxKeys     = 1 << 10 // bytes above one value, which each value costs again
)

var errTooDeep = fmt.Errorf("it lies below more than %d levels, or %d bytes of keys", maxDepth, maxKeys)

// JSON reads all of r, one document of up to 64 MiB, and sets a gauge for each number and
// boolean. The keys above a value name its family, as in "memory.free". Its place in
// an array is the label "index", and in further arrays "index2" and so on. A value with
// no key above it has the family "value". Strings and nulls are left out.
//
// The error is about the document, of which nothing has then been set. Values that
// are refused are only logged, as are those over 32 levels deep or with a name over 1 KiB.
func (s *Set) JSON(r io.Reader) error {
	text, err := io.ReadAll(io.LimitReader(r, maxDocument+1))
	if len(text) > maxDocument {
		return fmt.Errorf("series: the JSON document has over %d bytes", maxDocument)
	}
	var document any
	if err == nil {
		err = json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &document)
	}
	if err != nil {
		return fmt.Errorf("series: reading JSON: %w", err)
	}
	s.walk("", nil, document, maxDepth)
	return nil
}

func (s *Set) walk(name string, labels []Label, value any, depth int) {
	// An empty name is that of a document which is one number, or an array of them.
	family := Family{Name: cmp.Or(strings.TrimPrefix(name, "."), "value")}
	if depth < 0 || len(name) > maxKeys {
		_ = s.write(family, nil, errTooDeep, nil)
		return
	}
	switch v := value.(type) {
	case float64:
		_ = s.Gauge(family, v, labels...)
	case bool:
		number := 0.0
		if v {
			number = 1
		}
		_ = s.Gauge(family, number, labels...)
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) { // The order decides between values with one name.
			s.walk(name+"."+key, labels, v[key], depth-1)
		}
	case []any:
		label := "index"
		if len(labels) > 0 {
			label += strconv.Itoa(len(labels) + 1)
		}
		labels = append(slices.Clip(labels), Label{Name: label})
		for i, item := range v {
			labels[len(labels)-1].Value = strconv.Itoa(i)
			s.walk(name, labels, item, depth-1)
		}
	}
}
