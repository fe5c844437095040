package store

import (
	"math"
	"strings"
	"unicode/utf8"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/naming"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/text"
	"github.com/pmdago/pmda/internal/promname"
	"github.com/pmdago/pmda/pcp"
)

// A Metric is all the samples of one name. Its first sample settles everything but Samples.
type Metric struct {
	Sample   string // the name in the document
	Name     string // the name in PCP, below the source
	Help     string
	Desc     naming.Desc
	Slot     ids.Slot
	Labels   pcp.Labels
	Numbered bool           // whether instance names get their id in front
	Seed     []pcp.Instance // the Python agent's instances

	// Samples are those of the latest document, in its order.
	Samples []*Sample

	instances  map[string]*Sample
	misspelled map[string]bool // the names in Seed that the Python agent may have decoded wrongly
	seen       generation
}

// A Sample is the latest value of one instance. Its metric's type says which method reads it.
type Sample struct {
	Instance string // without an id in front

	bits   uint64
	text   string
	series string
	seen   generation // when a line last named it
	valued generation // when that line also had a good value
}

// Float64 returns the value of a metric of that type.
func (s *Sample) Float64() float64 { return math.Float64frombits(s.bits) }

// Float32 returns the value of a metric of that type.
func (s *Sample) Float32() float32 { return float32(s.Float64()) }

// Int64 returns the value of a metric of that type.
func (s *Sample) Int64() int64 { return int64(s.bits) }

// Int32 returns the value of a metric of that type.
func (s *Sample) Int32() int32 { return int32(s.bits) }

// Uint64 returns the value of a metric of that type.
func (s *Sample) Uint64() uint64 { return s.bits }

// Uint32 returns the value of a metric of that type.
func (s *Sample) Uint32() uint32 { return uint32(s.bits) }

// Text returns the value of a metric of type string.
func (s *Sample) Text() string { return s.text }

// set takes the value from what follows the series on a line. On error it changes nothing.
func (s *Sample) set(typ pcp.Type, rest []byte) error {
	value, err := expo.Value(rest)
	if err != nil {
		return err
	}
	var bits uint64
	switch typ {
	case pcp.TypeInt32, pcp.TypeInt64:
		var n int64
		n, err = expo.Int(value, sizeOf(typ))
		bits = uint64(n)
	case pcp.TypeUint32, pcp.TypeUint64:
		bits, err = expo.Uint(value, sizeOf(typ))
	case pcp.TypeString:
		if s.text != string(value) {
			s.text = text.UTF8(string(value))
		}
	default:
		var f float64
		f, err = expo.Float(value)
		bits = math.Float64bits(f)
	}
	if err == nil {
		s.bits = bits
	}
	return err
}

func sizeOf(typ pcp.Type) int {
	if typ == pcp.TypeInt32 || typ == pcp.TypeUint32 {
		return 32
	}
	return 64
}

// instance returns the sample for a series with these naming labels.
func (m *Metric) instance(labels []promname.Label) *Sample {
	var name string
	if !m.Desc.Singular {
		given := false
		if m.Desc.Explicit {
			name, given = naming.GivenInstance(labels)
		}
		if !given {
			name = naming.Instance(labels)
		}
		name = m.pythonSpelling(name)
	}
	sample := m.instances[name]
	if sample == nil {
		sample = &Sample{Instance: name}
		m.instances[name] = sample
	}
	return sample
}

// carryOver takes the instances that the Python agent knew.
func (m *Metric) carryOver(table ids.PythonTable) {
	m.Numbered = m.Numbered || table.Numbered
	for id, name := range table.Names {
		m.Seed = append(m.Seed, pcp.Instance{ID: int32(id), Name: name})
		if strings.ContainsFunc(name, func(r rune) bool { return r == '\\' || r >= utf8.RuneSelf }) {
			if m.misspelled == nil {
				m.misspelled = map[string]bool{}
			}
			m.misspelled[name] = true
		}
	}
}

// pythonSpelling keeps the name, and so the id, of an instance whose
// backslashes the Python agent doubled or whose UTF-8 it read as Latin-1.
func (m *Metric) pythonSpelling(name string) string {
	if m.misspelled == nil {
		return name
	}
	doubled := strings.ReplaceAll(name, `\`, `\\`)
	for _, spelling := range [...]string{name, doubled, text.Latin1(name), text.Latin1(doubled)} {
		if m.misspelled[spelling] {
			return spelling
		}
	}
	return name
}
