package otlp

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"

	"github.com/pmdago/pmda/internal/bridge"
	"github.com/pmdago/pmda/internal/bridge/otel"
)

var (
	errAttributes = fmt.Errorf("over %d attributes", maxAttributes)
	errLong       = fmt.Errorf("the attributes take over %d bytes in an instance's name", maxInstance)
	errDepth      = fmt.Errorf("an attribute's value is nested over %d deep", maxDepth)
)

// readAttributes appends pairs to an empty slice, sorted by key. Of several with
// one key it keeps the last, as an SDK does. It reorders pairs.
func readAttributes(dst []otel.Attribute, pairs []*commonpb.KeyValue) ([]otel.Attribute, error) {
	if len(pairs) > maxAttributes {
		return nil, errAttributes
	}
	slices.SortStableFunc(pairs, func(a, b *commonpb.KeyValue) int { return strings.Compare(a.GetKey(), b.GetKey()) })
	for i, kv := range pairs {
		if i+1 < len(pairs) && pairs[i+1].GetKey() == kv.GetKey() {
			continue
		}
		if tooDeep(kv.GetValue(), maxDepth) {
			return nil, errDepth
		}
		dst = append(dst, otel.Attribute{Key: kv.GetKey(), Value: value(kv.GetValue())})
	}
	return dst, nil
}

// tooDeep reports whether v has more than levels of lists and maps.
func tooDeep(v *commonpb.AnyValue, levels int) bool {
	switch v := v.GetValue().(type) {
	case *commonpb.AnyValue_ArrayValue:
		return levels == 0 || slices.ContainsFunc(v.ArrayValue.GetValues(), func(item *commonpb.AnyValue) bool { return tooDeep(item, levels-1) })
	case *commonpb.AnyValue_KvlistValue:
		return levels == 0 || slices.ContainsFunc(v.KvlistValue.GetValues(), func(kv *commonpb.KeyValue) bool { return tooDeep(kv.GetValue(), levels-1) })
	default:
		return false
	}
}

func value(v *commonpb.AnyValue) otel.Value {
	switch v := v.GetValue().(type) {
	case *commonpb.AnyValue_StringValue:
		return otel.String(v.StringValue)
	case *commonpb.AnyValue_BoolValue:
		return otel.Bool(v.BoolValue)
	case *commonpb.AnyValue_IntValue:
		return otel.Int(v.IntValue)
	case *commonpb.AnyValue_DoubleValue:
		return otel.Float(v.DoubleValue)
	case *commonpb.AnyValue_BytesValue:
		return otel.Bytes(v.BytesValue)
	case *commonpb.AnyValue_ArrayValue:
		items := v.ArrayValue.GetValues()
		return otel.List(listKind(items), items, value)
	case *commonpb.AnyValue_KvlistValue:
		members := make([]otel.Attribute, len(v.KvlistValue.GetValues()))
		for i, kv := range v.KvlistValue.GetValues() {
			members[i] = otel.Attribute{Key: kv.GetKey(), Value: value(kv.GetValue())}
		}
		return otel.Map(members)
	default:
		return otel.Empty()
	}
}

// listKind returns the type that an SDK has for items. OTLP does not send it.
func listKind(items []*commonpb.AnyValue) otel.ListKind {
	kind := otel.Strings
	for i, item := range items {
		own := otel.Mixed
		switch item.GetValue().(type) {
		case *commonpb.AnyValue_StringValue:
			own = otel.Strings
		case *commonpb.AnyValue_BoolValue:
			own = otel.Bools
		case *commonpb.AnyValue_IntValue:
			own = otel.Ints
		case *commonpb.AnyValue_DoubleValue:
			own = otel.Floats
		}
		if i > 0 && own != kind {
			return otel.Mixed
		}
		kind = own
	}
	return kind
}

// The bits of the byte that begins a label in a key.
const (
	isJSON   = 1 << iota
	hasShown // which differs from the value
)

// appendKey appends the key of a series. It is all that is kept of the
// attributes, and [appendLabels] reads them back.
func appendKey(key []byte, attributes []otel.Attribute) []byte {
	for i := range attributes {
		l := attributes[i].Value.Label(attributes[i].Key)
		var flags byte
		if l.JSON {
			flags |= isJSON
		}
		if l.Shown != l.Value {
			flags |= hasShown
		}
		key = appendText(appendText(append(key, flags), l.Name), l.Value)
		if flags&hasShown != 0 {
			key = appendText(key, l.Shown)
		}
	}
	return key
}

func appendText(key []byte, text string) []byte {
	text = bridge.Shorten(text)
	return append(binary.BigEndian.AppendUint16(key, uint16(len(text))), text...)
}

func appendLabels(labels []bridge.Label, key string) []bridge.Label {
	for key != "" {
		flags := key[0]
		l := bridge.Label{JSON: flags&isJSON != 0}
		l.Name, key = cutText(key[1:])
		l.Value, key = cutText(key)
		if l.Shown = l.Value; flags&hasShown != 0 {
			l.Shown, key = cutText(key)
		}
		labels = append(labels, l)
	}
	return labels
}

func cutText(key string) (text, rest string) {
	end := 2 + (int(key[0])<<8 | int(key[1]))
	return key[2:end], key[end:]
}

// A keyMaker makes the keys of series with no garbage.
type keyMaker struct {
	attributes []otel.Attribute
	key        []byte
}

// of returns the key for pairs, which is valid until the next call.
func (k *keyMaker) of(pairs []*commonpb.KeyValue) ([]byte, error) {
	attributes, err := readAttributes(k.attributes[:0], pairs)
	if err != nil {
		return nil, err
	}
	k.attributes, k.key = attributes, appendKey(k.key[:0], attributes)
	// Most keys are too short to need measuring, as escaping at most triples a name.
	if len(k.key) > maxInstance/3 && len(bridge.AppendInstance(nil, appendLabels(nil, string(k.key)))) > maxInstance {
		return nil, errLong
	}
	return k.key, nil
}
