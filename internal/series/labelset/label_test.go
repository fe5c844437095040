package labelset

import (
	"net/url"
	"slices"
	"strings"
	"testing"
)

// A name that can be read back belongs to one label set alone.
func FuzzInstanceName(f *testing.F) {
	f.Add("code", "200", "method", "GET")
	f.Add("a:b", "1,c:2", "", "")
	f.Add("le", "%20 \x00", "le", "\xff\u2028")
	f.Add("a.b", "'", "a_b", `"\`)
	f.Fuzz(func(t *testing.T, name1, value1, name2, value2 string) {
		if max(len(name1), len(value1), len(name2), len(value2)) > maxValue {
			t.Skip("it would be shortened")
		}
		labels := []Label{{Name: name1, Value: value1}, {Name: name2, Value: value2}}
		instance := string(AppendInstance(nil, labels))
		var read []Label
		for pair := range strings.SplitSeq(instance, ",") {
			name, value, _ := strings.Cut(pair, ":")
			name, _ = url.PathUnescape(name)
			value, _ = url.PathUnescape(value)
			read = append(read, Label{Name: name, Value: value})
		}
		if !slices.Equal(read, labels) || strings.ContainsAny(instance, " \n\x00\"") {
			t.Errorf("%+v is called %q", labels, instance)
		}
		if err := Labels(labels).Validate(); err != nil && len(value1)+len(value2) < 5000 {
			t.Errorf("%+v: %v", labels, err)
		}
	})
}
