package about

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

// This is a reply of version 1, with a field from some later release. It is never edited.
const version1 = `{"format":"pmdago-agent","version":1,"name":"hub","domain":470,"roots":["hub"],"dynamic":["hub"],` +
	`"recordable":["hub.control"],"notready":true,"flags":[{"names":["-d"],"value":"depth","usage":"how deep"}],"later":1}`

func TestDecode(t *testing.T) {
	want := &Agent{
		Name: "hub", Domain: 470, Roots: []string{"hub"}, Dynamic: []string{"hub"}, Recordable: []string{"hub.control"},
		NotReady: true, Flags: []Flag{{Names: []string{"-d"}, Value: "depth", Usage: "how deep"}},
	}
	if got, err := Decode(version1); err != nil || !reflect.DeepEqual(got, want) || !got.Owns("-d") || got.Owns("-u") {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, text := range []string{"", "some help", "{}", "null", `{"name":"x","version":1}`} {
		if _, err := Decode(text); !errors.Is(err, ErrForeign) {
			t.Errorf("%q: got %v", text, err)
		}
	}
	if _, err := Decode(`{"format":"pmdago-agent","version":2,"roots":7}`); err == nil || !strings.Contains(err.Error(), "upgrade pmdactl") {
		t.Errorf("a later version gave %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(version1)
	f.Fuzz(func(t *testing.T, text string) {
		a, err := Decode(text)
		if err != nil {
			return
		}
		encoded, _ := a.Encode()
		if again, err := Decode(encoded); err != nil || again.Name != a.Name || again.Domain != a.Domain {
			t.Errorf("%s gave %+v, %v", encoded, again, err)
		}
	})
}
