package series

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/internal/series/engine"
)

// Limits on a JSON document.
const (
	maxDocument = 64 << 20 // bytes
	maxDepth    = 32
)

// JSON reads a document of up to 64 MiB, and sets a gauge for each of its numbers and
// booleans. The keys above a value name its family, as in "memory.free". Its place in
// an array is the label "index", and in further arrays "index2" and so on.
//
// The error is about the document, of which nothing has then been set. Values that
// are refused are only logged.
func (s *Set) JSON(r io.Reader) error {
	limited := &io.LimitedReader{R: r, N: maxDocument + 1}
	var document any
	if err := json.NewDecoder(limited).Decode(&document); limited.N == 0 {
		return fmt.Errorf("series: the JSON document has over %d bytes", maxDocument)
	} else if err != nil {
		return fmt.Errorf("series: reading JSON: %w", err)
	}
	s.walk("", nil, document, maxDepth)
	return nil
}

func (s *Set) walk(name string, labels []Label, value any, depth int) {
	// An empty name is that of a document which is one number, or an array of them.
	family := Family{Name: cmp.Or(strings.TrimPrefix(name, "."), "value")}
	if depth < 0 {
		_ = s.write(family, nil, func(*engine.Writer) error { return fmt.Errorf("it lies over %d levels deep", maxDepth) })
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
		for key, member := range v {
			s.walk(name+"."+key, labels, member, depth-1)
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
