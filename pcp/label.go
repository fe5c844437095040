package pcp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/native"
)

// LabelValue is the set of Go types that a label's value may have.
type LabelValue interface {
	~int | ~int32 | ~int64 | ~uint | ~uint32 | ~uint64 | ~float32 | ~float64 | ~bool | ~string
}

// A Label is a name with a JSON value. Labels compare with ==.
type Label struct {
	name     string
	value    string // the text itself if isText, and otherwise JSON
	isText   bool
	optional bool
	invalid  bool // value is no JSON that PCP can carry
}

// NewLabel returns a label whose value is a string, a number or a bool. A name
// is a letter followed by letters, digits and underscores, all ASCII. A string
// may hold anything; bytes that are not UTF-8 reach clients as U+FFFD.
func NewLabel[T LabelValue](name string, value T) Label {
	switch native.Kind[T]() {
	case reflect.String:
		return Label{name: name, value: native.View(value), isText: true}
	case reflect.Bool:
		return Label{name: name, value: strconv.FormatBool(native.Bits(value) != 0)}
	case reflect.Int, reflect.Int64:
		return Label{name: name, value: strconv.FormatInt(int64(native.Bits(value)), 10)}
	default:
		number := ValueOf(value)
		f, _ := number.Float64()
		return Label{name: name, value: number.String(), invalid: math.IsNaN(f) || math.IsInf(f, 0)}
	}
}

// JSONLabel returns a label whose value is given as JSON text, which allows
// arrays and null. PCP mangles objects, so [Labels.Validate] refuses them.
func JSONLabel(name, text string) Label {
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(text)) != nil {
		return Label{name: name, value: text, invalid: true}
	}
	l := Label{name: name, value: compact.String()}
	switch l.value[0] {
	case '"':
		l.isText = json.Unmarshal(compact.Bytes(), &l.value) == nil
	case '{':
		l.invalid = true
	}
	return l
}

// Optional returns l marked as a remark: not part of the identity of the values
// that it labels, so that a change to it does not start a new time series.
func (l Label) Optional() Label {
	l.optional = true
	return l
}

// IsOptional reports whether l came from [Label.Optional].
func (l Label) IsOptional() bool { return l.optional }

// Name returns the label's name.
func (l Label) Name() string { return l.name }

// Text returns a string value as it is, and any other value as JSON.
func (l Label) Text() string { return l.value }

// AppendJSON appends the label's value to dst as JSON.
func (l Label) AppendJSON(dst []byte) []byte {
	if !l.isText {
		return append(dst, l.value...)
	}
	dst = append(dst, '"')
	for _, r := range l.value {
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r == '\n':
			dst = append(dst, `\n`...)
		case r < ' ':
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, '"')
}

// String returns the label as it stands in a JSON object: "name":value.
func (l Label) String() string { return string(l.AppendJSON([]byte(`"` + l.name + `":`))) }

// Labels is a set of labels, in any order.
type Labels []Label

// What the protocol can carry.
const (
	maxLabels    = 254
	maxLabelName = 254
	maxLabelText = 65534
)

// Validate returns an error that names the first thing in ls that PCP cannot
// carry: a bad or repeated name, a name over 254 bytes, a value that is not
// finite or not plain JSON, over 254 labels, or over 65,534 bytes of JSON in
// all. Errors about size wrap [ErrTooBig].
func (ls Labels) Validate() error {
	if len(ls) > maxLabels {
		return fmt.Errorf("%d labels in a set, the limit is %d: %w", len(ls), maxLabels, ErrTooBig)
	}
	const punctuation, longestEscape = len(`"":"",`), len(`\u0000`)
	mostBytes := len("{}")
	for i, l := range ls {
		switch {
		case len(l.name) > maxLabelName:
			return fmt.Errorf("label name %.20q... has %d bytes, the limit is %d: %w", l.name, len(l.name), maxLabelName, ErrTooBig)
		case !ident.Valid(l.name):
			return fmt.Errorf("label name %q is not a letter followed by letters, digits and underscores", l.name)
		case l.invalid:
			return fmt.Errorf("label %s: %.40q is not a JSON string, finite number, bool, null or array", l.name, l.value)
		case slices.ContainsFunc(ls[:i], func(earlier Label) bool { return earlier.name == l.name }):
			return fmt.Errorf("label %s is given twice", l.name)
		}
		mostBytes += len(l.name) + punctuation + longestEscape*min(len(l.value), maxLabelText)
	}
	if mostBytes > maxLabelText {
		if size := len(ls.String()); size > maxLabelText {
			return fmt.Errorf("labels take %d bytes as JSON, the limit is %d: %w", size, maxLabelText, ErrTooBig)
		}
	}
	return nil
}

// String returns ls as a JSON object.
func (ls Labels) String() string {
	members := make([]string, len(ls))
	for i, l := range ls {
		members[i] = l.String()
	}
	return "{" + strings.Join(members, ",") + "}"
}

// A LabelSet is the labels of one instance, or, with [NoInstance], of anything
// above the level of instances.
type LabelSet struct {
	Instance int32
	Labels   Labels
}
