package store

import (
	"slices"
	"unsafe"

	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// An output takes the series of the metrics that one request of a client asks for.
type output struct {
	horizon
	client *client.Client
	views  map[*distributions]*histogram.View

	// These are of the current metric.
	cursor     *instcache.Cursor // nil if clients know it without instances
	vector     *pdu.Vector       // nil unless values are wanted
	withLabels bool

	labels []pcp.LabelSet
	name   []byte
}

func (out *output) serve(m *metric) {
	if out.cursor != nil {
		out.cursor.Begin()
		defer out.cursor.End(true)
	}
	m.family.rows.serve(out, m)
}

// instance returns the id of a series, unless that is left out.
func (out *output) instance(text packed.Text) (id int32, ok bool) {
	if out.cursor == nil {
		return pcp.NoInstance, text.Name() == ""
	}
	id, err := out.cursor.Add(text.Name())
	if err == nil && out.withLabels {
		out.labels = append(out.labels, pcp.LabelSet{Instance: id, Labels: text.Labels()})
	}
	return id, err == nil
}

// instanceWith is instance for a series with one more label, which needs no escaping.
func (out *output) instanceWith(text packed.Text, label, value string) (id int32, ok bool) {
	if out.cursor == nil {
		return 0, false
	}
	if out.name = append(out.name[:0], text.Name()...); len(out.name) > 0 {
		out.name = append(out.name, ',')
	}
	out.name = append(append(append(out.name, label...), ':'), value...)
	// Next only compares the name, so a known one needs no memory of its own.
	if id, ok = out.cursor.Next(unsafe.String(unsafe.SliceData(out.name), len(out.name))); !ok {
		var err error
		id, err = out.cursor.Add(string(out.name))
		ok = err == nil
	}
	if ok && out.withLabels {
		out.labels = append(out.labels, pcp.LabelSet{Instance: id, Labels: withLabel(text.Labels(), label, value)})
	}
	return id, ok
}

// withLabel adds a label. One of the series' own with that name gives way, as in Prometheus.
func withLabel(labels pcp.Labels, name, value string) pcp.Labels {
	if i := slices.IndexFunc(labels, func(l pcp.Label) bool { return l.Name() == name }); i >= 0 {
		own := labels[i].Text()
		labels = withLabel(slices.Delete(labels, i, i+1), "exported_"+name, own)
	}
	return append(labels, pcp.NewLabel(name, value))
}

func (out *output) value(id int32, value engine.Value) {
	if v := out.vector; v != nil {
		v.AddNumber(uint64(value))
		v.Instances = append(v.Instances, id)
	}
}
