package wire

import (
	"cmp"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// MaxBuckets limits the buckets or quantiles of a point.
const MaxBuckets = 1024

// ErrBuckets is the error for a point that is over [MaxBuckets].
var ErrBuckets = fmt.Errorf("a point has over %d buckets or quantiles", MaxBuckets)

// A Point is a data point of any kind. Reading into one reuses its memory.
type Point struct {
	Attributes  Attributes
	Start, Time uint64 // nanoseconds by the sender's clock, or 0
	Removed     bool   // it has the flag for no recorded value

	// A number has one of these.
	Int             int64
	Double          float64
	IsInt, IsDouble bool

	Distribution
}

// A Distribution is the value of a histogram or a summary.
type Distribution struct {
	Count                  uint64
	Sum, Min, Max          float64
	HasSum, HasMin, HasMax bool

	Bounds []float64
	Counts []uint64

	Scale              int32
	ZeroCount          uint64
	ZeroThreshold      float64
	Positive, Negative Buckets

	Quantiles []Quantile
}

// Buckets are one side of an exponential histogram.
type Buckets struct {
	Offset int32
	Counts []uint64
}

// A Quantile is one of a summary's.
type Quantile struct{ At, Value float64 }

// layouts has the fields that each kind of point numbers in its own way.
var layouts = [...]struct{ attributes, flags, min, max uint64 }{
	Gauge: {7, 8, 0, 0}, Sum: {7, 8, 0, 0}, Summary: {7, 8, 0, 0}, Histogram: {9, 10, 11, 12}, ExponentialHistogram: {1, 10, 12, 13},
}

func (p *Point) parse(data Data, message []byte) (err error) {
	p.Start, p.Time, p.Removed, p.IsInt, p.IsDouble = 0, 0, false, false, false
	isNumber := data == Gauge || data == Sum
	if !isNumber {
		p.reset(data)
	}
	layout := layouts[data]
	first, end := -1, 0 // of the attributes
	r := reader{rest: message}
	for at := 0; err == nil && r.next(); at = len(message) - len(r.rest) {
		switch {
		case r.tag == layout.attributes<<3|delimited:
			if end = len(message) - len(r.rest); first < 0 {
				first = at
			}
		case r.tag == 2<<3|fixed64:
			p.Start = r.number
		case r.tag == 3<<3|fixed64:
			p.Time = r.number
		case r.tag == layout.flags<<3|varint:
			p.Removed = r.number&1 != 0
		case !isNumber:
			err = p.set(data, &r)
		case r.tag == 4<<3|fixed64:
			p.Double, p.IsDouble, p.IsInt = math.Float64frombits(r.number), true, false
		case r.tag == 6<<3|fixed64:
			p.Int, p.IsInt, p.IsDouble = int64(r.number), true, false
		}
	}
	p.Attributes = Attributes{message[max(first, 0):end], layout.attributes}
	if err != nil {
		return err
	}
	return r.err
}

func (d *Distribution) reset(data Data) {
	*d = Distribution{
		HasSum: data == Summary, Bounds: d.Bounds[:0], Counts: d.Counts[:0], Quantiles: d.Quantiles[:0],
		Positive: Buckets{Counts: d.Positive.Counts[:0]}, Negative: Buckets{Counts: d.Negative.Counts[:0]},
	}
}

// set takes the current field of a point that is not a number.
func (d *Distribution) set(data Data, r *reader) error {
	switch {
	case r.tag == 4<<3|fixed64:
		d.Count = r.number
	case r.tag == 5<<3|fixed64:
		d.Sum, d.HasSum = math.Float64frombits(r.number), true
	case r.tag == layouts[data].min<<3|fixed64:
		d.Min, d.HasMin = math.Float64frombits(r.number), true
	case r.tag == layouts[data].max<<3|fixed64:
		d.Max, d.HasMax = math.Float64frombits(r.number), true
	case data == Histogram:
		return d.setExplicit(r)
	case data == ExponentialHistogram:
		return d.setExponential(r)
	case r.tag == 6<<3|delimited:
		return d.addQuantile(r.bytes)
	}
	return nil
}

func (d *Distribution) setExplicit(r *reader) (err error) {
	switch r.tag {
	case 6<<3 | delimited, 6<<3 | fixed64:
		d.Counts, err = appendNumbers(d.Counts, r, protowire.ConsumeFixed64, asCount)
	case 7<<3 | delimited, 7<<3 | fixed64:
		d.Bounds, err = appendNumbers(d.Bounds, r, protowire.ConsumeFixed64, math.Float64frombits)
	}
	return err
}

func (d *Distribution) setExponential(r *reader) error {
	switch r.tag {
	case 6<<3 | varint:
		d.Scale = signed(r.number)
	case 7<<3 | fixed64:
		d.ZeroCount = r.number
	case 8<<3 | delimited:
		return d.Positive.parse(r.bytes)
	case 9<<3 | delimited:
		return d.Negative.parse(r.bytes)
	case 14<<3 | fixed64:
		d.ZeroThreshold = math.Float64frombits(r.number)
	}
	return nil
}

func (b *Buckets) parse(message []byte) (err error) {
	r := reader{rest: message}
	for err == nil && r.next() {
		switch r.tag {
		case 1<<3 | varint:
			b.Offset = signed(r.number)
		case 2<<3 | delimited, 2<<3 | varint:
			b.Counts, err = appendNumbers(b.Counts, &r, protowire.ConsumeVarint, asCount)
		}
	}
	return cmp.Or(err, r.err)
}

func (d *Distribution) addQuantile(message []byte) error {
	if len(d.Quantiles) == MaxBuckets {
		return ErrBuckets
	}
	var q Quantile
	r := reader{rest: message}
	for r.next() {
		switch r.tag {
		case 1<<3 | fixed64:
			q.At = math.Float64frombits(r.number)
		case 2<<3 | fixed64:
			q.Value = math.Float64frombits(r.number)
		}
	}
	d.Quantiles = append(d.Quantiles, q)
	return r.err
}

func signed(number uint64) int32 { return int32(protowire.DecodeZigZag(number & math.MaxUint32)) }

func asCount(number uint64) uint64 { return number }

// appendNumbers appends those of the current field, which has one or packs several.
func appendNumbers[T any](list []T, r *reader, consume func([]byte) (uint64, int), convert func(uint64) T) ([]T, error) {
	packed := r.bytes
	if r.tag&7 != delimited {
		list, packed = append(list, convert(r.number)), nil
	}
	for len(packed) > 0 && len(list) <= MaxBuckets {
		number, size := consume(packed)
		if size < 0 {
			return list, errMalformed
		}
		list, packed = append(list, convert(number)), packed[size:]
	}
	if len(list) > MaxBuckets {
		return list, ErrBuckets
	}
	return list, nil
}
