package fields

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/pcp"
)

// A Layout is what the fields of a row's type declare.
type Layout struct {
	Metrics    []Metric
	Histograms []Metric // whose Value is only a path
	Tables     []Table
	Labels     Labels
}

// A Metric is a field that is served.
type Metric struct {
	Name string // in full
	Options
	Value *Value
}

// A parser holds what all the levels of one type share.
type parser struct {
	histogram reflect.Type
	open      []reflect.Type    // the structs around the current field
	names     map[string]string // the field that has each metric's name
}

// Parse returns the layout of t, a struct or a pointer to one, whose metrics lie
// below prefix. Fields of the type histogram are listed apart.
// An error names the field at fault.
func Parse(t reflect.Type, prefix string, histogram reflect.Type) (*Layout, error) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || t == histogram || valueOf(Path{}, t) != nil {
		return nil, fmt.Errorf("its rows are of type %v, which is not a struct with fields to serve", t)
	}
	p, l := &parser{histogram: histogram, names: map[string]string{}}, new(Layout)
	return l, p.addFields(l, place{name: prefix, field: t.Name()}, t)
}

// A place is where a field is: in memory, among the metrics, and in the source.
type place struct {
	path  Path
	name  string
	field string
}

// A fieldError says which field is at fault.
type fieldError struct {
	field string
	error
}

func (e fieldError) Error() string { return fmt.Sprintf("field %s: %v", e.field, e.error) }

func (p *parser) addFields(l *Layout, at place, t reflect.Type) error {
	if slices.Contains(p.open, t) {
		return fmt.Errorf(`the type %v contains itself; tag the field pcp:"-" to leave it out`, t)
	}
	p.open, l.Metrics = append(p.open, t), slices.Grow(l.Metrics, t.NumField())
	defer func() { p.open = p.open[:len(p.open)-1] }()
	for f := range t.Fields() {
		tag, err := parseTag(f.Tag)
		tagged := err != nil || f.Tag.Get("pcp") != "" || tag.Help != ""
		_, held := Path{}.follow(f.Type)
		inline := f.Anonymous && tag.name == "" && p.isStruct(held)
		if f.Tag.Get("pcp") == "-" || !f.IsExported() && !tagged && !inline {
			continue
		}
		tag.name = cmp.Or(tag.name, snakeCase(f.Name))
		inner := place{at.path.plus(f.Offset), at.name + "." + tag.name, strings.TrimPrefix(at.field+"."+f.Name, ".")}
		if inline {
			inner.name = at.name
		}
		before := l.size()
		if err == nil {
			err = p.add(l, inner, f.Type, tag)
		}
		if err == nil && l.size() == before && !inline {
			err = fmt.Errorf(`the type %v has no field to serve; tag it pcp:"-" to leave it out`, f.Type)
		}
		if _, named := errors.AsType[fieldError](err); named {
			return err
		} else if err != nil {
			return fieldError{inner.field, err}
		}
	}
	return nil
}

func (l *Layout) size() int {
	return len(l.Metrics) + len(l.Histograms) + len(l.Tables) + len(l.Labels)
}

// isStruct reports whether t is a struct that is served field by field.
func (p *parser) isStruct(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t != p.histogram && valueOf(Path{}, t) == nil
}

func (p *parser) add(l *Layout, at place, t reflect.Type, tag tag) error {
	value := valueOf(at.path, t)
	at.path, t = at.path.follow(t)
	switch {
	case tag.role != "":
		if err := tag.refuse("a label", optionSem, optionUnits, optionID, optionKey); err != nil {
			return err
		}
		return l.Labels.add(Label{tag.name, at.field, tag.role == "instance", value}, t)
	case value != nil:
		return p.addMetric(&l.Metrics, at, value, tag)
	case t == p.histogram:
		return p.addMetric(&l.Histograms, at, &Value{Path: at.path}, tag)
	case t.Kind() == reflect.Struct:
		if err := tag.refuse("a struct", optionSem, optionUnits, optionID, optionKey); err != nil {
			return err
		}
		return p.addFields(l, at, t)
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
		return p.addTable(l, at, t, tag)
	default:
		return fmt.Errorf(`the type %v cannot be served; tag the field pcp:"-" to leave it out`, t)
	}
}

func (p *parser) addMetric(list *[]Metric, at place, v *Value, tag tag) error {
	switch {
	case v.units != 0 && tag.given[optionUnits] && tag.Units != v.units:
		return fmt.Errorf("its type is served in %v, not %v, as units never convert a value", v.units, tag.Units)
	case tag.Sem == pcp.Counter && !v.IsNumber():
		return errors.New("a counter must be a number")
	case tag.Cluster < 0 || tag.Cluster > pcp.MaxCluster || tag.Item < 0 || tag.Item > pcp.MaxItem:
		return fmt.Errorf("its id is out of range: clusters run to %d and items to %d", pcp.MaxCluster, pcp.MaxItem)
	case !ident.ValidDynamicPath(tag.name):
		return fmt.Errorf("%q is not a name that PCP allows; give another in its tag", tag.name)
	case p.names[at.name] != "":
		return fmt.Errorf("its name, %s, is also that of field %s", at.name, p.names[at.name])
	}
	p.names[at.name], tag.Units = at.field, cmp.Or(tag.Units, v.units)
	*list = append(*list, Metric{at.name, tag.Options, v})
	return tag.refuse("a metric", optionKey)
}

func (p *parser) addTable(l *Layout, at place, t reflect.Type, tag tag) (err error) {
	table := Table{Name: at.name, Help: tag.Help, Layout: new(Layout), path: at.path, list: t}
	var row reflect.Type
	table.row, row = Path{}.follow(t.Elem())
	if t.Kind() == reflect.Map {
		table.key, err = Key(t.Key(), cmp.Or(tag.key, LastPart(at.name)))
		for i := range table.key {
			table.key[i].Field = at.field
		}
	} else if err = tag.refuse("a slice", optionKey); !p.isStruct(row) {
		err = fmt.Errorf(`the type %v is not a slice of structs; tag the field pcp:"-" to leave it out`, t)
	}
	if row.Kind() == reflect.Map || row.Kind() == reflect.Slice && valueOf(Path{}, row) == nil {
		err = fmt.Errorf("the values of %v must be structs, numbers or strings", t)
	}
	if err != nil {
		return err
	}
	delete(tag.given, optionKey)
	if err := p.add(table.Layout, place{name: at.name, field: at.field}, row, tag); err != nil {
		return err
	}
	switch {
	case len(table.key) == 0 && table.Layout.Labels.Naming() == nil:
		return fmt.Errorf(`no field of %v names its instance; tag one pcp:",instance"`, row)
	case table.Layout.size() > len(table.Layout.Labels):
		l.Tables = append(l.Tables, table)
	}
	return nil
}

// CheckLabels refuses a label that a row would have twice. Outer are
// those that the rows get from elsewhere.
func (l *Layout) CheckLabels(outer Labels) error {
	all := slices.Concat(outer, l.Labels)
	err := all.checkNames()
	for _, t := range l.Tables {
		err = cmp.Or(err, t.Layout.CheckLabels(slices.Concat(all, t.key)))
	}
	return err
}

// LastPart returns what follows the last dot of a name.
func LastPart(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }
