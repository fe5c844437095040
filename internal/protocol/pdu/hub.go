package pdu

import (
	"slices"
	"time"

	"github.com/pmdago/pmda/pcp"
)

// The types that only a hub and its services exchange. PCP uses none of this
// range. docs/state.md describes the conversation.
const (
	TypeHello Type = 0x7100 + iota
	TypeWelcome
	TypeNotice
	TypeDescribe
	TypeDescription
	TypeRowsRequest
	TypeRows
)

// Hello is the first thing that a service sends. Later versions may append
// fields, which this one ignores.
type Hello struct {
	Version       uint32 // the latest that the service speaks
	Name, Replica string
	Started       time.Time

	// Leaving, from version 2, asks the hub to take the last counts of the process's
	// other connection. The Welcome then says that it has.
	Leaving bool
}

// Type implements Message.
func (*Hello) Type() Type { return TypeHello }

func (m *Hello) encode(e *encoder) {
	e.uint32(m.Version)
	e.string(m.Name)
	e.string(m.Replica)
	e.int64(m.Started.UnixNano())
	if m.Version >= 2 {
		e.bool(m.Leaving)
	}
}

func (m *Hello) decode(d *decoder) {
	m.Version, m.Name, m.Replica, m.Started = d.uint32(), d.string(), d.string(), time.Unix(0, d.int64())
	m.Leaving = m.Version >= 2 && d.bool()
	d.take(len(d.rest))
}

// Welcome answers Hello, and may grow in the same way.
type Welcome struct {
	Version uint32        // the one that both will speak
	Refusal string        // if not empty, why the hub is hanging up
	Prefix  string        // where clients find the service's metrics
	Timeout time.Duration // how long the service may take over an answer
}

// Type implements Message.
func (*Welcome) Type() Type { return TypeWelcome }

func (m *Welcome) encode(e *encoder) {
	e.uint32(m.Version)
	e.string(m.Refusal)
	e.string(m.Prefix)
	e.int64(int64(m.Timeout))
}

func (m *Welcome) decode(d *decoder) {
	m.Version, m.Refusal, m.Prefix, m.Timeout = d.uint32(), d.string(), d.string(), time.Duration(d.int64())
	d.take(len(d.rest))
}

// Notice is a sentence for a service's log. It has no answer.
type Notice struct{ Text string }

// Type implements Message.
func (*Notice) Type() Type          { return TypeNotice }
func (m *Notice) encode(e *encoder) { e.string(m.Text) }
func (m *Notice) decode(d *decoder) { m.Text = d.string() }

// DescribeRequest asks a service for its Description.
type DescribeRequest struct {
	Known uint64 // the Revision of the last one, or 0
}

// Type implements Message.
func (*DescribeRequest) Type() Type          { return TypeDescribe }
func (m *DescribeRequest) encode(e *encoder) { e.int64(int64(m.Known)) }
func (m *DescribeRequest) decode(d *decoder) { m.Known = uint64(d.int64()) }

// Description holds, as of one moment, what pmcd would learn from several
// requests about each metric. If Revision is the known one, the rest is empty.
type Description struct {
	Revision uint64   // never 0
	Probe    pcp.PMID // fetching it makes the service look for new metrics; may be null
	Labels   pcp.Labels
	InDoms   []InDomDescription
	Metrics  []MetricDescription
}

// An InDomDescription is one instance domain of a Description.
type InDomDescription struct {
	ID       pcp.InDomID
	Help     string
	Labels   pcp.Labels
	Numbered bool
}

// A MetricDescription is one metric of a Description.
type MetricDescription struct {
	Name    string
	Aliases []string
	Desc    pcp.Desc
	Help    string
	Labels  pcp.Labels // its cluster's included

	Counting Counting // from version 2
}

// Counting says who keeps a counter, and so whether it begins again with a new process.
type Counting uint32

// The kinds of counting.
const (
	Unknown  Counting = iota
	Own               // the process itself
	Mirrored          // another program
)

// Type implements Message.
func (*Description) Type() Type { return TypeDescription }

func (m *Description) encode(e *encoder) {
	e.int64(int64(m.Revision))
	e.uint32(uint32(m.Probe))
	e.labels(m.Labels)
	e.int(len(m.InDoms))
	for _, inDom := range m.InDoms {
		e.uint32(uint32(inDom.ID))
		e.string(inDom.Help)
		e.labels(inDom.Labels)
		e.bool(inDom.Numbered)
	}
	e.int(len(m.Metrics))
	for _, metric := range m.Metrics {
		e.string(metric.Name)
		e.int(len(metric.Aliases))
		for _, alias := range metric.Aliases {
			e.string(alias)
		}
		e.desc(metric.Desc)
		e.string(metric.Help)
		e.labels(metric.Labels)
	}
	if slices.ContainsFunc(m.Metrics, func(metric MetricDescription) bool { return metric.Counting != Unknown }) {
		for _, metric := range m.Metrics {
			e.uint32(uint32(metric.Counting))
		}
	}
}

func (m *Description) decode(d *decoder) {
	m.Revision, m.Probe, m.Labels = uint64(d.int64()), pcp.PMID(d.uint32()), d.labels()
	for range d.count(4 * wordSize) {
		m.InDoms = append(m.InDoms, InDomDescription{pcp.InDomID(d.uint32()), d.string(), d.labels(), d.bool()})
	}
	for range d.count(4*wordSize + descSize) {
		metric := MetricDescription{Name: d.string()}
		for range d.count(wordSize) {
			metric.Aliases = append(metric.Aliases, d.string())
		}
		metric.Desc, metric.Help, metric.Labels = d.desc(), d.string(), d.labels()
		m.Metrics = append(m.Metrics, metric)
	}
	for i := 0; i < len(m.Metrics) && len(d.rest) > 0; i++ {
		m.Metrics[i].Counting = Counting(d.uint32())
	}
}

func (e *encoder) labels(labels pcp.Labels) {
	e.int(len(labels))
	for _, l := range labels {
		e.string(l.Name())
		e.string(string(l.AppendJSON(nil)))
		e.bool(l.IsOptional())
	}
}

func (d *decoder) labels() (labels pcp.Labels) {
	for range d.count(3 * wordSize) {
		l := pcp.JSONLabel(d.string(), d.string())
		if d.bool() {
			l = l.Optional()
		}
		labels = append(labels, l)
	}
	return labels
}

// RowsRequest asks a service for the Rows of an instance domain.
type RowsRequest struct{ InDom pcp.InDomID }

// Type implements Message.
func (*RowsRequest) Type() Type          { return TypeRowsRequest }
func (m *RowsRequest) encode(e *encoder) { e.uint32(uint32(m.InDom)) }
func (m *RowsRequest) decode(d *decoder) { m.InDom = pcp.InDomID(d.uint32()) }

// Rows lists instances under the names that their author gave them. The names
// that clients see can depend on the order in which a process met them.
type Rows struct{ Rows []Row }

// A Row is one instance of Rows.
type Row struct {
	ID    int32
	Fixed bool // the author chose the id
	Name  string
}

// Type implements Message.
func (*Rows) Type() Type { return TypeRows }

func (m *Rows) encode(e *encoder) {
	e.int(len(m.Rows))
	for _, row := range m.Rows {
		e.int32(row.ID)
		e.bool(row.Fixed)
		e.string(row.Name)
	}
}

func (m *Rows) decode(d *decoder) {
	for range d.count(3 * wordSize) {
		m.Rows = append(m.Rows, Row{d.int32(), d.bool(), d.string()})
	}
}
