package fields

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/pcp"
)

// A Label is a field that labels its row's instance.
type Label struct {
	Name   string
	Field  string // for errors
	Naming bool   // it is also a part of the instance's name
	value  *Value
}

// Labels are the labels of one struct, in the order of its fields.
type Labels []Label

// Key returns the labels of a map's keys, which all name the instance. Each field of
// a struct is one. A key of another type is one label with the given name.
func Key(t reflect.Type, name string) (key Labels, err error) {
	if t.Kind() != reflect.Struct {
		err = key.add(Label{Name: name, Naming: true, value: plainValue(0, t)}, t)
		return key, err
	}
	for f := range t.Fields() {
		tag, err := parseTag(f.Tag)
		label := Label{cmp.Or(tag.name, snakeCase(f.Name)), strings.TrimPrefix(t.Name()+"."+f.Name, "."), true, plainValue(f.Offset, f.Type)}
		err = cmp.Or(err, tag.refuse("a key", optionSem, optionUnits, optionID, optionKey), key.add(label, f.Type))
		if err != nil {
			return nil, fieldError{label.Field, err}
		}
	}
	if len(key) == 0 {
		return nil, fmt.Errorf("the key %v has no fields", t)
	}
	return key, key.checkNames()
}

// plainValue is valueOf without the types whose keys could differ and yet give one name.
func plainValue(offset uintptr, t reflect.Type) *Value {
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Struct {
		return nil
	}
	return valueOf(Path{offset: offset}, t)
}

func (ls *Labels) add(l Label, t reflect.Type) error {
	switch {
	case l.value == nil || !l.value.canLabel():
		return fmt.Errorf("a label or a key must be a string, an integer or a bool, not %v", t)
	case !ident.Valid(l.Name):
		return fmt.Errorf("the label's name %q is not a letter followed by letters, digits and underscores", l.Name)
	}
	*ls = append(*ls, l)
	return nil
}

func (ls Labels) checkNames() error {
	for i, l := range ls {
		if slices.ContainsFunc(ls[:i], func(earlier Label) bool { return earlier.Name == l.Name }) {
			return fieldError{l.Field, fmt.Errorf("its row, or one that holds it, already has a label called %q; give another name in the tag", l.Name)}
		}
	}
	return nil
}

// Naming returns the first label that is a part of the instance's name, or nil.
func (ls Labels) Naming() *Label {
	if i := slices.IndexFunc(ls, func(l Label) bool { return l.Naming }); i >= 0 {
		return &ls[i]
	}
	return nil
}

// Append adds the labels of a row to dst, in place of any with the same names.
func (ls Labels) Append(dst pcp.Labels, row unsafe.Pointer) pcp.Labels {
	for _, l := range ls {
		if at := l.value.Find(row); at != nil {
			dst = Set(dst, l.value.label(l.Name, at))
		}
	}
	return dst
}

// Set adds more to labels, each in place of any that has its name.
func Set(labels pcp.Labels, more ...pcp.Label) pcp.Labels {
	for _, l := range more {
		if i := slices.IndexFunc(labels, func(have pcp.Label) bool { return have.Name() == l.Name() }); i >= 0 {
			labels[i] = l
		} else {
			labels = append(labels, l)
		}
	}
	return labels
}

// Fill adds those of more whose names labels lacks.
func Fill(labels, more pcp.Labels) pcp.Labels {
	for _, l := range more {
		if !slices.ContainsFunc(labels, func(have pcp.Label) bool { return have.Name() == l.Name() }) {
			labels = append(labels, l)
		}
	}
	return labels
}

// AppendParts adds the parts of a row's name to dst. A field without a value gives an empty one.
func (ls Labels) AppendParts(dst []string, row unsafe.Pointer) []string {
	for _, l := range ls {
		if !l.Naming {
			continue
		}
		var part string
		if at := l.value.Find(row); at != nil {
			part = l.value.label(l.Name, at).Text()
		}
		dst = append(dst, part)
	}
	return dst
}

// Name returns the name of a row's instance.
func (ls Labels) Name(row unsafe.Pointer) string {
	var parts [4]string
	return pcp.InstanceName(ls.AppendParts(parts[:0], row)...)
}

// CloneStrings makes the strings of a key its own, so that it keeps no larger
// buffer alive, nor changes with one.
func (ls Labels) CloneStrings(key unsafe.Pointer) {
	for _, l := range ls {
		if l.value.Type == pcp.TypeString {
			s := (*string)(l.value.Find(key))
			*s = strings.Clone(*s)
		}
	}
}
