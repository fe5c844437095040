package decode

import (
	"bytes"
	"errors"
	"fmt"
	"unicode"
	"unicode/utf8"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
)

// rejection returns why what was read is no document of metrics, or nil. Some
// line of an error page may look like a sample, and must not displace the real metrics.
func (d *Document) rejection() error {
	if d.BadLines == 0 {
		return nil
	}
	start := d.start
	garbled, hasControls := !utf8.Valid(start), bytes.ContainsFunc(start, func(r rune) bool { return r < ' ' && !unicode.IsSpace(r) })
	switch { // A compressed document may have whole lines in it.
	case garbled && hasControls, garbled && d.Series == 0, hasControls && d.Series <= d.BadLines:
		return errors.New("the document is binary or compressed, and not text; only one layer of gzip is undone")
	case d.Series > d.BadLines:
		return nil
	case bytes.HasPrefix(expo.Trim(start), []byte("<")):
		return errors.New("the document is an HTML or XML page, and not metrics")
	case d.Series == 0:
		return fmt.Errorf("the document has no valid sample: %w", d.FirstBad)
	case d.hasOnlyNewNames():
		return fmt.Errorf("the document is mostly bad lines, and has none of the source's metrics: %w", d.FirstBad)
	}
	return nil
}

// hasOnlyNewNames reports whether the source has had metrics, and the document has none of them.
func (d *Document) hasOnlyNewNames() bool {
	for _, m := range d.metrics {
		if _, _, known := d.source.earlierID(m); known {
			return false
		}
	}
	return d.source.ids.HasMetrics()
}
