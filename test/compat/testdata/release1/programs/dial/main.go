// Dial is a Handler of its own, which takes the steps of Agent.Main one at a time.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"slices"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

func main() {
	agent := pmda.Agent{Name: "dial", Domain: 471, Timeout: time.Minute}
	check(agent.Parse(flag.CommandLine, os.Args[1:]))
	conn, err := agent.Connect(context.Background())
	check(err)
	check(agent.OpenLog())
	check(conn.Serve(context.Background(), &dials{
		id: pcp.NewPMID(agent.Domain, 0, 1), inDom: pcp.NewInDomID(agent.Domain, 0), values: []int32{10, 20},
	}))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

const name = "dial.level"

type dials struct {
	pmda.BaseHandler
	id     pcp.PMID
	inDom  pcp.InDomID
	values []int32
}

func (d *dials) Desc(_ context.Context, id pcp.PMID) (pcp.Desc, error) {
	if id != d.id {
		return pcp.Desc{}, pcp.ErrPMID
	}
	return pcp.Desc{Type: pcp.TypeInt32, InDom: d.inDom, Units: pcp.Count}, nil
}

func (d *dials) Fetch(_ context.Context, f *pmda.Fetch) error {
	for id, values := range f.All() {
		if id != d.id {
			values.Fail(pcp.ErrPMID)
			continue
		}
		for i, v := range d.values {
			if f.Wants(d.inDom, int32(i)) {
				values.Add(int32(i), pcp.ValueOf(v))
			}
		}
	}
	return nil
}

func (d *dials) Store(_ context.Context, samples []pcp.Sample) error {
	for _, s := range samples {
		v, _ := pcp.As[int32](s.Value)
		if v < 0 {
			return pcp.ErrSign
		}
		d.values[s.Instance] = v
	}
	return nil
}

func (d *dials) Instances(context.Context, pcp.InstanceQuery) ([]pcp.Instance, error) {
	return []pcp.Instance{{ID: 0, Name: "bass"}, {ID: 1, Name: "treble knob"}}, nil
}

func (d *dials) Help(_ context.Context, s pcp.Subject) (string, error) {
	return "about the " + s.Level.String() + "\nMore about it.", nil
}

func (d *dials) Labels(_ context.Context, s pcp.Subject) ([]pcp.LabelSet, error) {
	if s.Level != pcp.LevelInstances {
		return nil, nil
	}
	return []pcp.LabelSet{{Instance: 0, Labels: pcp.Labels{pcp.NewLabel("hz", 100)}}, {Instance: 1, Labels: pcp.Labels{pcp.JSONLabel("hz", "[8,9]")}}}, nil
}

func (d *dials) Leaves(_ context.Context, prefix string) ([]pcp.Leaf, error) {
	if !slices.Contains([]string{"", "dial", name}, prefix) {
		return nil, nil
	}
	return []pcp.Leaf{{Name: name, PMID: d.id}}, nil
}

func (d *dials) Names(_ context.Context, id pcp.PMID) ([]string, error) {
	if id != d.id {
		return nil, pcp.ErrPMID
	}
	return []string{name}, nil
}
