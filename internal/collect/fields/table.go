package fields

import (
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/pmdago/pmda/pcp"
)

// A Table is a field that holds a slice or a map of rows.
type Table struct {
	Name, Help string
	Layout     *Layout

	path Path
	list reflect.Type
	key  Labels // empty for a slice
	row  Path   // from an element to its row
}

// A Row is a struct, with the name and the labels of its instance.
type Row struct {
	Addr   unsafe.Pointer
	Name   string
	Labels pcp.Labels
	Single bool // it is the only row, and has no instance
	Origin Origin
}

// An Origin says how an author added a row, so that another table can give it the same id.
type Origin struct {
	Name, Key    string
	ID           int32
	HasID, Keyed bool
}

// Each visits the rows that parent holds: a slice's in order, and a map's by name.
// A row's labels are valid only during its visit.
func (t *Table) Each(parent Row, visit func(Row)) {
	at := t.path.Find(parent.Addr)
	if at == nil {
		return
	}
	list := reflect.NewAt(t.list, at).Elem()
	if t.list.Kind() == reflect.Slice {
		var labels pcp.Labels
		for i := range list.Len() {
			if addr := t.row.Find(list.Index(i).Addr().UnsafePointer()); addr != nil {
				row := t.newRow(parent, nil, addr, labels[:0])
				visit(row)
				labels = row.Labels
			}
		}
		return
	}
	// A table is quickest, and its ids are the most regular, if its order is steady.
	rows, key := make([]Row, 0, list.Len()), reflect.New(t.list.Key())
	for entry := list.MapRange(); entry.Next(); {
		value := reflect.New(t.list.Elem())
		key.Elem().SetIterKey(entry)
		value.Elem().SetIterValue(entry)
		if addr := t.row.Find(value.UnsafePointer()); addr != nil {
			labels := make(pcp.Labels, 0, len(parent.Labels)+len(t.key)+len(t.Layout.Labels))
			rows = append(rows, t.newRow(parent, key.UnsafePointer(), addr, labels))
		}
	}
	slices.SortFunc(rows, func(a, b Row) int { return strings.Compare(a.Name, b.Name) })
	for _, row := range rows {
		visit(row)
	}
}

func (t *Table) newRow(parent Row, key, addr unsafe.Pointer, labels pcp.Labels) Row {
	var parts [4]string
	name := pcp.InstanceName(t.Layout.Labels.AppendParts(t.key.AppendParts(parts[:0], key), addr)...)
	if !parent.Single {
		name = parent.Name + "::" + name
	}
	labels = t.key.Append(append(labels, parent.Labels...), key)
	return Row{Addr: addr, Name: name, Labels: t.Layout.Labels.Append(labels, addr)}
}
