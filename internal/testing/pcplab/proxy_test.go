package pcplab_test

import (
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestSeriesStore(t *testing.T) {
	t.Parallel()
	pmcd := pcplab.Start(t, pcplab.Config{
		Agents: []string{pcplab.Pipe("simple", 253, pcplab.Build(t, "./examples/simple"))},
		Roots:  []string{pcplab.Dynamic("simple", 253)},
		Self:   true,
	})
	pmcd.Await(t, "value", "pminfo", "-f", "simple.color")
	store := pmcd.StartSeriesStore(t)

	store.Record(t, pmcd, "simple.color")
	store.Await(t, "] ", "simple.color[samples:1]")
	store.AwaitDescribed(t, `simple.color{model == "RGB"}`, `"green"`, `"role":"testing"`)
	if got := store.Describe(t, `simple.color{model == "CMYK"}`); got != "" {
		t.Errorf("another label finds:\n%s", got)
	}
}
