package python

import (
	"log/slog"
	"os"
	"slices"
	"testing"

	"github.com/pmdago/pmda/pcp"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// The files in testdata were written by Python 3.11's pickle module.
func TestFiles(t *testing.T) {
	a := must(Open("testdata", "", 144, slog.Default()))
	if samples := must(a.Samples(2)); !a.Has("web", 2) || len(samples) != 2 || samples[1] != "requests_total" {
		t.Errorf("the sources are %q, and the samples of the second %q", a.Sources, samples)
	}
	instances, numbered, err := a.Instances(pcp.NewPMID(0, 2, 1))
	var want []pcp.Instance
	for id, name := range []string{"code:200", `path:C:\temp`, "city:Zürich 東京 🙂", "note:a\nb\rc", "", "a."} {
		want = append(want, pcp.Instance{ID: int32(id), Name: name})
	}
	if err != nil || !slices.Equal(instances, want) || !numbered {
		t.Errorf("the instances are %v, %v, %v; want %v, numbered", instances, numbered, err, want)
	}
}

func TestPython2Strings(t *testing.T) {
	got, err := parsePickles([]byte("(lp0\nS'control'\np1\naS\"it's\"\np2\naS'Z\\xc3\\xbc \\\\ \"'\np3\na.I01\n."))
	if want := []string{"control", "it's", `Zü \ "`}; err != nil || !slices.Equal(got.Names, want) || !got.Numbered {
		t.Errorf("got %+v, %v; want %q", got, err, want)
	}
}

func FuzzPickles(f *testing.F) {
	f.Add(must(os.ReadFile("testdata/144.6145.py")), 40)
	f.Add([]byte("(lp0\nS'a\\x00'\np1\naV\\U0010\n"), 12)
	f.Fuzz(func(t *testing.T, data []byte, cut int) {
		whole, _ := parsePickles(data)
		if cut < 0 || cut > len(data) {
			return
		}
		// A file that was cut short must never give a name a wrong number.
		part, _ := parsePickles(data[:cut])
		if n := len(part.Names); n > len(whole.Names) || !slices.Equal(part.Names, whole.Names[:n]) {
			t.Errorf("%q is not a prefix of %q", part.Names, whole.Names)
		}
	})
}
