package decode

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/pcp"
)

var errCut = errors.New("it has no line end, and the reply no length, so it may have been cut short")

// A Report says what a document held.
type Report struct {
	Series         int   // that have a value
	Overwritten    int   // samples replaced by a later one for the same instance
	FirstOverwrite int   // the line of the first such later one
	BadLines       int   // that were skipped
	FirstBad       error // what was wrong with the first of them

	Warnings []error  // about the new metrics
	Problems []string // the metrics that are not served under their own names
}

// A Document is the reading of one document. Clients are served the one before it until Commit.
type Document struct {
	Report
	source   *Source
	settings *config.Source
	excluded map[string]bool
	w        *engine.Writer // nil once the document is closed

	start    []byte // the first kilobyte
	partial  []byte // a line whose end has yet to come
	line     int
	comments comments

	last, metrics map[string]*metric // of the document before, and of this one
	current       *metric            // that of the latest line, or nil
	undescribed   []description
	series        parsedSeries // that of the latest line that was parsed
}

// A fatalError fails a whole document, and not just a line.
type fatalError struct{ error }

// Begin starts a document, which the caller must close. Metrics made under earlier settings
// stay until it is committed, so that editing a file while its server is down loses no names.
func (s *Source) Begin(settings *config.Source) *Document {
	d := &Document{source: s, settings: settings, w: s.set.Snapshot(), excluded: map[string]bool{}, metrics: make(map[string]*metric, len(s.metrics))}
	if settings == s.settings {
		d.last = s.metrics
		d.excluded = s.excluded
	}
	return d
}

// Write reads the next part of the document.
func (d *Document) Write(p []byte) (int, error) {
	d.start = append(d.start, p[:min(len(p), 1024-len(d.start))]...)
	for rest := p; ; {
		end := bytes.IndexByte(rest, '\n')
		if end < 0 {
			d.partial = append(d.partial, rest...)
			return len(p), d.checkSize()
		}
		line := rest[:end]
		if rest = rest[end+1:]; len(d.partial) > 0 {
			line = append(d.partial, line...)
			d.partial = line[:0]
		}
		if err := d.account(d.read(line)); err != nil {
			return 0, err
		}
	}
}

func (d *Document) checkSize() error {
	if most := int(d.settings.Limits.MaxSeries); d.Series+d.Overwritten > most {
		return fmt.Errorf("%w (MAXSERIES)", &quota.Error{Owner: "the document", Kind: quota.Series, Limit: most})
	}
	return nil
}

// End reads the last line, and returns an error if the document is not to be committed.
// With open, nothing vouches for the end of the document.
func (d *Document) End(open bool) (err error) {
	if d.line == 0 { // Its lines may end in carriage returns.
		whole := expo.LineFeeds(d.partial)
		d.partial, d.start = nil, d.start[:0]
		_, err = d.Write(whole)
	}
	switch last := expo.Trim(d.partial); {
	case err != nil || len(last) == 0:
	case open && last[0] != '#':
		d.line++
		err = d.account(errCut)
	default:
		_, err = d.Write([]byte{'\n'})
	}
	if err != nil {
		return err
	}
	return d.rejection()
}

// Commit serves the document. The labels say where it came from.
func (d *Document) Commit(labels pcp.Labels) {
	s := d.source
	d.describe()
	d.summarize()
	d.w.Commit()
	d.w, s.settings, s.excluded, s.labels, s.metrics = nil, d.settings, d.excluded, labels, d.metrics
	d.Problems = s.mirror.Sync()
}

// Close drops the document unless it has been committed, and saves the ids that it brought.
func (d *Document) Close() {
	if d.w != nil {
		d.w.Abort()
		d.w, d.Report = nil, Report{BadLines: d.BadLines, FirstBad: d.FirstBad}
	}
	for _, m := range d.metrics {
		if m.earlier != nil {
			m.earlier.Close()
			m.earlier = nil
		}
	}
	if s := d.source; s.hasNewIDs {
		s.hasNewIDs = false
		s.ids.Save()
	}
}

// account notes the outcome of a line, and returns it if it fails the whole document.
func (d *Document) account(err error) error {
	if err == nil {
		return nil
	}
	if _, fatal := errors.AsType[fatalError](err); fatal || errors.Is(err, config.ErrSlowPattern) {
		return err
	}
	if d.BadLines++; d.FirstBad == nil {
		d.FirstBad = fmt.Errorf("line %d: %w", d.line, err)
	}
	return nil
}

// read takes in one line, without its line feed.
func (d *Document) read(line []byte) error {
	if d.line++; len(line) > 0 && (line[0] <= ' ' || line[0] >= utf8.RuneSelf) {
		line = expo.Trim(line)
	}
	if len(line) == 0 {
		return nil
	}
	if line[0] == '#' {
		d.comments.add(expo.Trim(line))
		return nil
	}
	name := expo.BareName(line)
	d.comments.noteSample(name)
	if d.current == nil || d.current.sample != string(name) {
		d.current = d.known(name)
	}
	if m := d.current; m != nil {
		spelling := expo.GuessSeries(line, name)
		if row := d.w.Find(m.Metric, spelling); row != nil {
			return d.record(m, row, spelling, line[len(spelling):])
		}
	} else if d.excluded[string(name)] {
		return nil
	}
	return d.parse(expo.Trim(line), name)
}

// known returns the metric of a sample name if this document has had it, or if the
// last had it after the same comments.
func (d *Document) known(sample []byte) *metric {
	m := d.metrics[string(sample)]
	if old := d.last[string(sample)]; m == nil && old != nil && old.comments == d.comments.hash {
		m, d.metrics[old.sample] = old, old
		d.w.Metric(&m.Desc)
	}
	return m
}

// parse takes in a line that read did not recognize.
func (d *Document) parse(line, bareName []byte) error {
	length, err := d.series.parse(line, &d.settings.Rules)
	if err != nil {
		return err
	}
	spelling, rest := line[:length], line[length:]
	m := d.known([]byte(d.series.Name))
	if m == nil {
		if action, err := d.settings.Rules.Metric(d.series.Name); err != nil {
			return err
		} else if action == config.Exclude {
			if len(d.excluded) >= ids.MaxNames { // Some names never come again.
				clear(d.excluded)
			}
			d.excluded[strings.Clone(d.series.Name)] = true
			return nil
		}
	}
	if d.series.labelBytes > maxText {
		return errLongLabels
	}
	if m == nil {
		if m, err = d.open(bareName, rest); err != nil {
			return err
		}
	}
	return d.record(m, d.w.Find(m.Metric, spelling), spelling, rest)
}

// record gives a row the value in the rest of its line. If row is nil, d.series is added first.
func (d *Document) record(m *metric, row *engine.Row, spelling, rest []byte) error {
	value, text, err := parseValue(m.Type, rest)
	if err == nil && row == nil {
		row, err = d.insert(m, spelling)
	}
	if err != nil {
		return err
	}
	if m.Type == pcp.TypeString {
		value = d.w.Text(m.Metric, expo.UTF8(string(text)))
	}
	if !d.w.Has(row) {
		d.Series++
	} else if d.Overwritten++; d.Overwritten == 1 {
		d.FirstOverwrite = d.line
	}
	d.w.Put(row, value)
	return nil
}
