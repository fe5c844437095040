package pmns

import "testing"

func TestSetOverlaps(t *testing.T) {
	set := NewSet("a.b.c", "a.d", "x", "x.y")
	for name, want := range map[string]bool{
		"a": true, "a.b": true, "a.b.c": true, "a.d.e.f": true, "x.z": true,
		"a.b.cd": false, "a.e": false, "ab": false, "b": false,
	} {
		if got := set.Overlaps(name); got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
