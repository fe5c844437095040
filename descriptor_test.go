package pmda_test

import (
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

func TestServedDescriptorNeverChanges(t *testing.T) {
	count := func(m pmda.Metric) pmda.Source { return pmda.Func(m, func() uint64 { return 7 }) }
	rows := func(inDom string) pmda.Source {
		rows := table("t.x", fixed("a"))
		rows.InDom = &pmda.InDom{Name: inDom}
		return rows
	}
	pinned := pmda.Metric{Name: "t.x", ID: pmda.FixedID(1, 2), Aliases: []string{"t.y"}}
	for name, sources := range map[string][2]pmda.Source{
		"type":            {count(pmda.Metric{Name: "t.x"}), constant("t.x", 2.5)},
		"semantics":       {count(pmda.Metric{Name: "t.x"}), count(pmda.Metric{Name: "t.x", Sem: pcp.Counter})},
		"units":           {count(pmda.Metric{Name: "t.x"}), count(pmda.Metric{Name: "t.x", Units: pcp.Bytes})},
		"instances":       {count(pmda.Metric{Name: "t.x"}), rows("a")},
		"instance domain": {rows("a"), rows("b")},
		"pinned":          {count(pinned), pmda.Func(pinned, func() float64 { return 2.5 })},
		"id of another":   {count(pinned), pmda.Func(pmda.Metric{Name: "t.z", ID: pinned.ID}, func() float64 { return 2.5 })},
	} {
		t.Run(name, func(t *testing.T) {
			dir, reg := t.TempDir(), registry(t, sources[0])
			r := serve(t, reg, stateIn(dir))
			before, value := r.desc("t.x"), r.fetch("t.x")
			reg.Unregister(sources[0])
			var second pcp.Desc
			for run := range 2 { // The rule outlasts a restart.
				must(t, reg.Register(sources[1]))
				names, err := r.Traverse(t.Context(), "t")
				if must(t, err); len(names) != 1 || names[0] == "t.x" || r.fetch(names[0]) == "" {
					t.Fatalf("the names are %v", names)
				}
				if run == 0 {
					second = r.desc(names[0])
					r.expectLog("WARN", "metric=t.")
				}
				equal(t, r.desc(names[0]), second)
				equal(t, r.desc("t.x"), before)
				r.expect("", "t.x")
				r.stop()
				reg = registry(t)
				r = serve(t, reg, stateIn(dir))
				r.expect("", "t.x")
			}
			must(t, reg.Register(sources[0]))
			r.expect(value, "t.x")
		})
	}
}

func TestUpgradedAgentMayChangeADescriptor(t *testing.T) {
	dir := t.TempDir()
	r := serve(t, registry(t, constant("t.x", uint32(1)), constant("t.y", uint32(1))), stateIn(dir))
	r.expect("1", "t.x")
	r.stop()

	reg := registry(t, constant("t.x", 2.5))
	done := reg.Starting()
	r = serve(t, reg, stateIn(dir))
	r.desc("t.x") // By now the registry has its state.
	must(t, reg.Register(constant("t.y", 3.5)))
	done()
	r.expect("2.5 | 3.5", "t.x", "t.y")
}
