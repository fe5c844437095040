package wire

import (
	"cmp"
	"iter"
)

// A Request is an ExportMetricsServiceRequest whose messages are well-formed down to
// the points. A fault within a point or an attribute is found when that is read.
type Request struct {
	Points    int
	HasDeltas bool
	Dataless  bool // some metric has no kind of data

	body []byte
}

// Parse checks a request in protobuf.
func Parse(body []byte) (Request, error) {
	q := Request{body: body}
	var bad error
	err := q.walk(func(b *Batch) bool {
		for message := range repeated(b.scopeMetrics, 2) {
			var m Metric
			bad = cmp.Or(bad, m.parse(message))
			q.Points += m.Len
			q.HasDeltas = q.HasDeltas || m.Temporality == Delta
			q.Dataless = q.Dataless || m.Data == NoData
		}
		return bad == nil
	})
	return q, cmp.Or(err, bad)
}

// A Batch is the metrics of one scope of one resource. A resource without scopes has an empty one.
type Batch struct {
	Resource                Attributes
	ScopeName, ScopeVersion []byte
	Scope                   Attributes

	scopeMetrics []byte
}

// Batches yields each batch, which is valid until the next.
func (q Request) Batches() iter.Seq[*Batch] {
	return func(yield func(*Batch) bool) { _ = q.walk(yield) } // Parse has had any error.
}

func (q Request) walk(yield func(*Batch) bool) error {
	var b Batch
	all := reader{rest: q.body}
	for all.next() {
		if all.tag != 1<<3|delimited {
			continue
		}
		resource, err := header(all.bytes)
		if err != nil {
			return err
		}
		b = Batch{Resource: Attributes{resource, 1}}
		for b.scopeMetrics = range repeated(all.bytes, 2) {
			if err := b.parseScope(); err != nil || !yield(&b) {
				return err
			}
		}
		if b.scopeMetrics == nil && !yield(&b) {
			return nil
		}
	}
	return all.err
}

// header checks a ResourceMetrics or a ScopeMetrics, and returns its resource or scope.
func header(message []byte) (first []byte, _ error) {
	r := reader{rest: message}
	for r.next() {
		if r.tag == 1<<3|delimited {
			first = r.merged(first)
		}
	}
	return first, r.err
}

func (b *Batch) parseScope() error {
	scope, err := header(b.scopeMetrics)
	b.ScopeName, b.ScopeVersion, b.Scope = nil, nil, Attributes{scope, 3}
	r := reader{rest: scope}
	for r.next() {
		switch r.tag {
		case 1<<3 | delimited:
			b.ScopeName = r.bytes
		case 2<<3 | delimited:
			b.ScopeVersion = r.bytes
		}
	}
	return cmp.Or(err, r.err)
}

// Metrics yields each metric, which is valid until the next.
func (b *Batch) Metrics() iter.Seq[*Metric] {
	return func(yield func(*Metric) bool) {
		var m Metric
		for message := range repeated(b.scopeMetrics, 2) {
			if m.parse(message) == nil && !yield(&m) {
				return
			}
		}
	}
}

// Data is the kind of a metric's data, by the number of its field.
type Data uint8

// The kinds.
const (
	NoData               Data = 0
	Gauge                Data = 5
	Sum                  Data = 7
	Histogram            Data = 9
	ExponentialHistogram Data = 10
	Summary              Data = 11
)

// The temporalities of sums and histograms.
const (
	Delta      = 1
	Cumulative = 2
)

// A Metric is the points of one instrument.
type Metric struct {
	Name, Description, Unit []byte
	Data                    Data
	Temporality             int32
	Monotonic               bool
	Len                     int // of points

	data []byte
}

func (m *Metric) parse(message []byte) error {
	*m = Metric{}
	r := reader{rest: message}
	for r.next() {
		switch r.tag {
		case 1<<3 | delimited:
			m.Name = r.bytes
		case 2<<3 | delimited:
			m.Description = r.bytes
		case 3<<3 | delimited:
			m.Unit = r.bytes
		case 5<<3 | delimited, 7<<3 | delimited, 9<<3 | delimited, 10<<3 | delimited, 11<<3 | delimited:
			if data := Data(r.tag >> 3); data != m.Data {
				m.Data, m.data = data, nil
			}
			m.data = r.merged(m.data)
		}
	}
	data := reader{rest: m.data}
	for data.next() {
		switch {
		case data.tag == 1<<3|delimited:
			m.Len++
		case data.tag == 2<<3|varint && m.Data != Gauge && m.Data != Summary:
			m.Temporality = int32(data.number)
		case data.tag == 3<<3|varint && m.Data == Sum:
			m.Monotonic = data.number != 0
		}
	}
	return cmp.Or(r.err, data.err)
}

// Points reads each point into p, and yields whether that failed.
func (m *Metric) Points(p *Point) iter.Seq[error] {
	return func(yield func(error) bool) {
		for message := range repeated(m.data, 1) {
			if !yield(p.parse(m.Data, message)) {
				return
			}
		}
	}
}
