package packed

import (
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/pcp"
)

func TestLabelTextIsKeptOnce(t *testing.T) {
	const name = "http.method:GET,http.route:/checkout,status:200"
	labels := pcp.Labels{pcp.NewLabel("http_method", "GET"), pcp.NewLabel("http_route", "/checkout"), pcp.NewLabel("status", 200)}
	if got, most := len(Pack(name, labels)), 2+len(name)+2*len(labels); got > most {
		t.Errorf("%d bytes, want at most %d", got, most)
	}
}

func TestZeroText(t *testing.T) {
	if text := Text(""); text.Name() != "" || text.Labels() != nil {
		t.Errorf("name %q and labels %v", text.Name(), text.Labels())
	}
}

func FuzzPack(f *testing.F) {
	f.Add("a.b:1.5,c:x", "a_b", "1.5", "c", "x")
	f.Add("", "a.b", "", "", `{"a":1}`)
	f.Add(strings.Repeat("x", 300)+"k:v", "k", strings.Repeat("x", 200), "\xff", "[1, 2]")
	f.Fuzz(func(t *testing.T, name, key1, value1, key2, value2 string) {
		labels := pcp.Labels{
			pcp.NewLabel(key1, value1), pcp.JSONLabel(key2, value2).Optional(),
			pcp.NewLabel(key2, value2).Optional(), pcp.JSONLabel(key1, value1), pcp.NewLabel(key1, 1.5),
		}
		if text := Pack(name, labels); text.Name() != name || !slices.Equal(text.Labels(), labels) {
			t.Errorf("%q with %v came back as %q with %v", name, labels, text.Name(), text.Labels())
		}
	})
}
