package engine

import (
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/protocol/ident"
)

func FuzzMetricName(f *testing.F) {
	for _, name := range []string{"", "a.b", "_a", "9", "温度", "a..b:", strings.Repeat("n", 300)} {
		f.Add(name, "counter int64 By/s")
	}
	f.Fuzz(func(t *testing.T, name, variant string) {
		id := Identity{family: name, variant: variant}
		if usual, spare := id.usualName(), id.spareName(); !ident.ValidDynamicPath(usual) || !ident.Valid(spare) || len(spare) > maxName {
			t.Errorf("%q is called %q or %q", id, usual, spare)
		}
	})
}
