package otel

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/internal/bridge"
)

// A Value is the value of an attribute, in the spellings that PCP needs.
type Value struct {
	text  string // as the value of a label
	shown string // in an instance's name, where the type shows too: 1, 1.0 and '1' differ
	form  form
}

// A form says what a value's text is.
type form uint8

const (
	formString   form = iota
	formScalar        // a JSON boolean or number, which keeps its type in a label
	formCompound      // a JSON array or object, which a label holds as a string
	formEmpty
)

// Empty returns the value of an attribute that has none.
func Empty() Value { return Value{shown: "empty[]", form: formEmpty} }

// String returns s as a Value.
func String(s string) Value {
	if looksTyped(s) {
		return Value{text: s, shown: "'" + s + "'"}
	}
	return Value{text: s, shown: bridge.Escape(s)}
}

// looksTyped reports whether s could be taken for a value of another type, or for none.
func looksTyped(s string) bool {
	switch s {
	case "", "true", "false", "NaN", "+Inf", "-Inf":
		return true
	}
	for _, c := range []byte(s) {
		if (c < '0' || c > '9') && c != '+' && c != '-' && c != '.' && c != 'e' {
			return false
		}
	}
	_, err := strconv.ParseFloat(s, 64)
	return err == nil
}

// Bool returns b as a Value.
func Bool(b bool) Value { return scalar(strconv.FormatBool(b)) }

// Int returns n as a Value.
func Int(n int64) Value { return scalar(strconv.FormatInt(n, 10)) }

func scalar(text string) Value { return Value{text: text, shown: text, form: formScalar} }

// Float returns f as a Value.
func Float(f float64) Value {
	v := scalar(strconv.FormatFloat(f, 'g', -1, 64))
	switch {
	case math.IsNaN(f):
		v.form = formString
	case math.IsInf(f, 0):
		v.text, v.form = strings.TrimPrefix(v.text, "+")+"inity", formString
	case !strings.ContainsAny(v.shown, ".e"):
		v.shown += ".0"
	}
	return v
}

// Bytes returns b as a Value.
func Bytes(b []byte) Value {
	return Value{text: base64.StdEncoding.EncodeToString(b), shown: "byteslice[" + hex.EncodeToString(b) + "]"}
}

// A ListKind is the type of a list, as an instance's name shows it.
type ListKind string

// The kinds of list.
const (
	Bools   ListKind = "boolslice"
	Ints    ListKind = "int64slice"
	Floats  ListKind = "float64slice"
	Strings ListKind = "stringslice"
	Mixed   ListKind = "slice"
)

// List returns a Value that holds items, each converted by value.
func List[T any](kind ListKind, items []T, value func(T) Value) Value {
	texts, shown := make([]string, len(items)), make([]string, len(items))
	for i, item := range items {
		v := value(item)
		texts[i], shown[i] = v.json(), v.shown
	}
	return Value{"[" + strings.Join(texts, ",") + "]", string(kind) + "[" + strings.Join(shown, ",") + "]", formCompound}
}

// An Attribute is a key with its value.
type Attribute struct {
	Key   string
	Value Value
}

// Map returns a Value that holds members. It sorts them by key.
func Map(members []Attribute) Value {
	sortByKey(members)
	texts, shown := make([]string, len(members)), make([]string, len(members))
	for i, m := range members {
		texts[i], shown[i] = quote(m.Key)+":"+m.Value.json(), "'"+bridge.Escape(m.Key)+"':"+m.Value.shown
	}
	return Value{"{" + strings.Join(texts, ",") + "}", "map[" + strings.Join(shown, ",") + "]", formCompound}
}

func sortByKey(attributes []Attribute) {
	slices.SortStableFunc(attributes, func(a, b Attribute) int { return strings.Compare(a.Key, b.Key) })
}

// Label returns v as the label called name.
func (v Value) Label(name string) bridge.Label {
	return bridge.Label{Name: name, Value: v.text, JSON: v.form == formScalar, Shown: v.shown}
}

// json returns v as an item of a list or a map.
func (v Value) json() string {
	switch v.form {
	case formString:
		return quote(v.text)
	case formEmpty:
		return "null"
	default:
		return v.text
	}
}

func quote(s string) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // a string always encodes
	return strings.TrimSuffix(text.String(), "\n")
}
