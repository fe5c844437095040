package decode

import (
	"bytes"
	"errors"
	"fmt"
	"unicode"
	"unicode/utf8"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
)

// compressions has the first bytes of the formats that servers compress with.
var compressions = [...]struct{ magic, name string }{
	{"\x1f\x8b", "gzip"}, {"\x28\xb5\x2f\xfd", "zstd"}, {"\xfd7zXZ", "xz"}, {"BZh", "bzip2"}, {"PK\x03\x04", "zip"},
	{"\x04\x22\x4d\x18", "lz4"}, {"\xff\x06\x00\x00sNaPpY", "snappy"},
	{"x\x01", "deflate"}, {"x^", "deflate"}, {"x\x9c", "deflate"}, {"x\xda", "deflate"},
}

// rejection returns why what was read is no document of metrics, or nil. Some
// line of an error page may look like a sample, and must not displace the real metrics.
func (d *Document) rejection() error {
	if d.BadLines == 0 {
		return nil
	}
	start := d.start
	binary := bytes.ContainsFunc(start, func(r rune) bool { return r < ' ' && !unicode.IsSpace(r) })
	for _, c := range compressions {
		if binary && bytes.HasPrefix(start, []byte(c.magic)) {
			return fmt.Errorf("the document is still compressed, with %s; only one layer of gzip is undone", c.name)
		}
	}
	switch {
	case d.Series > d.BadLines:
		return nil
	case binary || !utf8.Valid(start) && d.Series == 0:
		return errors.New("the document is binary or compressed, and not text")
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
