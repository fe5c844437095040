package instcache

import (
	"fmt"
	"testing"
)

func TestVerbatimNames(t *testing.T) {
	path := t.TempDir()
	earlier := start(t, path, Options{})
	earlier.collect("GET /a", "GET /b")
	earlier.dir.Flush()

	r := start(t, path, Options{Verbatim: true})
	for range 2 {
		wantIDs(t, r.collect("GET /c", "GET /b", "GET /a", "GET", "1 minute", ""), 2, 1, 0, 3, 4, 5)
		if got, want := fmt.Sprint(r.Active()), "[{0 GET /a} {1 GET /b} {2 GET /c} {3 GET} {4 1 minute} {5 (empty)}]"; got != want {
			t.Errorf("the instances are %s, want %s", got, want)
		}
		for name, want := range map[string]int32{"GET /b": 1, "GET /c": 2, "GET": 3, "1": 4} {
			if e, ok := r.ByName(name); !ok || e.ID != want {
				t.Errorf("%q finds %+v, want the id %d", name, e, want)
			}
		}
		if e, ok := r.ByName("GET /d"); ok {
			t.Errorf("an unknown name finds %+v", e)
		}
		r = r.restart()
	}
}
