package instcache

import (
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestClientsSeeTheSameIDsAfterARestart(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	file := tree.WriteFile(t, "names", "eu east\x00eu west\x00\x00[k] a\nb\x00 lead")
	agent := pcplab.Build(t, "./internal/state/instcache/testdata/agent")
	pmcd := tree.Start(t, pcplab.Config{
		Agents: []string{pcplab.Pipe("names", 480, agent, "--names", file)},
		Roots:  []string{pcplab.Dynamic("names", 480)},
	})
	check := func(last string) {
		t.Helper()
		pmcd.Await(t, last, "pminfo", "-f", "names.length")
		out := pmcd.Output(t, "pminfo", "-f", "names.length")
		for _, want := range []string{
			`[0 or "eu east"] value 7`, `[1 or "eu_west"] value 7`, `[2 or "(empty)"] value 0`,
			"[3 or \"[k] a\nb\"] value 7", `[4 or " lead"] value 5`,
		} {
			if !strings.Contains(out, want) {
				t.Errorf("%q is missing from %s", want, out)
			}
		}
	}
	check("lead")
	tree.WriteFile(t, "names", "new\x00 lead\x00[k] a\nb\x00\x00eu west\x00eu east")
	pcplab.Check(t, pmcd.Restart())
	check(`[5 or "new"]`)
}
