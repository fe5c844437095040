package labelset

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/pcp"
)

// Step returns the label of a bucket's bound, or of a quantile.
func Step(name string, at float64) Label {
	return Label{Name: name, Value: strconv.FormatFloat(at, 'g', -1, 64)}
}

// An Extra is a last label, such as "le:0.5", which is added to a series as it is
// served. So one stored text does for many instances.
type Extra string

// NewExtra takes a label that needs no escaping.
func NewExtra(l Label) Extra { return Extra(l.Name + ":" + l.Value) }

// AppendInstance appends the name of the instance that has the labels of text, and e.
func (e Extra) AppendInstance(dst []byte, text packed.Text) []byte {
	if name := text.Name(); name != "" {
		dst = append(append(dst, name...), ',')
	}
	return append(dst, e...)
}

// AddTo returns text with e.
func (e Extra) AddTo(text packed.Text) packed.Text {
	name, value, _ := strings.Cut(string(e), ":")
	return packed.Pack(string(e.AppendInstance(nil, text)), withLabel(text.Labels(), name, value))
}

// withLabel has a label with the same name give way, as in [Labels].
func withLabel(labels pcp.Labels, name, value string) pcp.Labels {
	if i := slices.IndexFunc(labels, func(l pcp.Label) bool { return l.Name() == name }); i >= 0 {
		own := labels[i].Text()
		labels = withLabel(slices.Delete(labels, i, i+1), "exported_"+name, own)
	}
	return append(labels, pcp.NewLabel(name, value))
}
