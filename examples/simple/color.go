package main

import (
	"context"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

type color struct {
	name  string
	level int32
}

// colors needs no lock: the functions of one source never overlap.
type colors []color

func colorTable() pmda.Source {
	all := colors{{"red", 0}, {"green", 100}, {"blue", 200}}
	return &pmda.Table[*color]{
		InDom: &pmda.InDom{
			Name: "simple.color", Serial: pmda.FixedSerial(0), Help: "the three primary colors",
			Labels: pcp.Labels{pcp.NewLabel("indom_name", "color"), pcp.NewLabel("model", "RGB")},
		},
		Collect: all.collect,
		Columns: []pmda.Column[*color]{
			pmda.Col(pmda.Metric{
				Name: "simple.color", ID: pmda.FixedID(0, 1),
				Help: "a level that rises by one whenever it is fetched\nAfter 255 comes 0. pmstore sets the level.",
			}, (*color).step).OnStore(all.set),
		},
	}
}

func (all colors) collect(_ context.Context, rows *pmda.Rows[*color]) error {
	for id := range all {
		rows.AddID(int32(id), all[id].name, &all[id])
	}
	return nil
}

// step runs only for the instances that a fetch selects, so the others stand still.
func (c *color) step() int32 {
	c.level = (c.level + 1) % 256
	return c.level
}

// set refuses a level that is out of range, yet stores the nearest one, as the C agent does.
func (all colors) set(_ context.Context, target pcp.Instance, level int32) error {
	nearest := min(max(level, 0), 255)
	for i := range all {
		if all[i].name == target.Name {
			all[i].level = nearest
		}
	}
	if nearest != level {
		return pcp.ErrBadStore
	}
	return nil
}
