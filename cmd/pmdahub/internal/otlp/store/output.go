package store

import (
	"slices"
	"unsafe"

	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// An output takes the series of the metrics that one request of a client asks for.
type output struct {
	horizon
	client *client.Client
	views  map[*distributions]view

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

// add takes a series, which need not have a value.
func (out *output) add(text packed.Text, value engine.Value, has bool) {
	id, err := pcp.NoInstance, error(nil)
	if out.cursor != nil {
		id, err = out.cursor.Add(text.Name())
	}
	switch {
	case err != nil || out.cursor == nil && text.Name() != "":
	case out.withLabels:
		out.labels = append(out.labels, pcp.LabelSet{Instance: id, Labels: text.Labels()})
	case has:
		out.addValue(id, value)
	}
}

// addWith is add for a series with one more label, which needs no escaping.
func (out *output) addWith(text packed.Text, label, labelValue string, value engine.Value) {
	if out.cursor == nil {
		return
	}
	if out.name = append(out.name[:0], text.Name()...); len(out.name) > 0 {
		out.name = append(out.name, ',')
	}
	out.name = append(append(append(out.name, label...), ':'), labelValue...)
	// Next only compares the name, so a known one needs no memory of its own.
	id, known := out.cursor.Next(unsafe.String(unsafe.SliceData(out.name), len(out.name)))
	if !known {
		var err error
		if id, err = out.cursor.Add(string(out.name)); err != nil {
			return
		}
	}
	if out.addValue(id, value); out.withLabels {
		out.labels = append(out.labels, pcp.LabelSet{Instance: id, Labels: withLabel(text.Labels(), label, labelValue)})
	}
}

// withLabel adds a label. One of the series' own with that name gives way, as in Prometheus.
func withLabel(labels pcp.Labels, name, value string) pcp.Labels {
	if i := slices.IndexFunc(labels, func(l pcp.Label) bool { return l.Name() == name }); i >= 0 {
		own := labels[i].Text()
		labels = withLabel(slices.Delete(labels, i, i+1), "exported_"+name, own)
	}
	return append(labels, pcp.NewLabel(name, value))
}

func (out *output) addValue(id int32, value engine.Value) {
	if v := out.vector; v != nil {
		v.AddNumber(uint64(value))
		v.Instances = append(v.Instances, id)
	}
}
