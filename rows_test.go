package pmda_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

func number(text string) (int, bool) {
	n, err := strconv.Atoi(text)
	return n, err == nil
}

func TestOptionalCol(t *testing.T) {
	calls := 0
	rows := table("t.all", fixed("1", "x", "22", ""))
	rows.Columns = append(rows.Columns,
		pmda.OptionalCol(pmda.Metric{Name: "t.number"}, func(text string) (int, bool) { calls++; return number(text) }),
		pmda.OptionalCol(pmda.Metric{Name: "t.short"}, number).When(func(text string) bool { return len(text) < 2 }),
		pmda.OptionalCol(pmda.Metric{Name: "t.text"}, func(text string) (string, bool) { return text + "!", text != "" }))
	absent := &pmda.Group[string]{
		Collect: func(context.Context) (string, error) { return "x", nil },
		Columns: []pmda.Column[string]{pmda.OptionalCol(pmda.Metric{Name: "t.absent"}, number)},
	}
	r := serve(t, registry(t, rows, absent, funcOf("t.calls", func() int { return calls })))
	r.expect("0=1 2=22 | 0=1 | 0=1! 1=x! 2=22! |  | 4", "t.number", "t.short", "t.text", "t.absent", "t.calls")

	absent.Columns[0] = pmda.OptionalCol[string, int](pmda.Metric{Name: "t.nil"}, nil)
	equal(t, fmt.Sprint(new(pmda.Registry).Register(absent)), `pmda: metric "t.nil": it has no function to read its value`)
}

func TestOptionalParameterOfAnEvent(t *testing.T) {
	queue := &pmda.Queue[string]{Metric: pmda.Metric{Name: "t.events"}, Params: []pmda.Column[string]{
		pmda.OptionalCol(pmda.Metric{Name: "t.n"}, number).When(func(text string) bool { return len(text) < 2 }),
	}}
	c := pmdatest.StartHandler(t, pmda.Agent{Name: "t", Domain: domain, Timeout: time.Minute}, registry(t, queue)).Client()
	c.Events("t.events")
	for _, text := range []string{"1", "x", "22"} {
		queue.Add(time.Now(), text)
	}
	events := c.Events("t.events")
	equal(t, fmt.Sprint(events[0].Params, events[1].Params, events[2].Params), "map[t.n:1] map[] map[]")
}

func TestLabelNextConcernsTheNextRowOnly(t *testing.T) {
	for want, own := range map[string]func(string) pcp.Labels{
		`{"a":"given"} {} {} {"a":"keyed"}`: nil,
		`{"a":"given","b":1} {"a":"own","b":1} {"a":"own","b":1} {"a":"keyed","b":1}`: func(string) pcp.Labels {
			return pcp.Labels{pcp.NewLabel("a", "own"), pcp.NewLabel("b", 1)}
		},
	} {
		rows := table("t.row", nil)
		rows.Labels, rows.Collect = own, func(_ context.Context, rows *pmda.Rows[string]) error {
			rows.LabelNext(pcp.NewLabel("a", "given")).Add("first", "")
			rows.Add("second", "")
			rows.LabelNext(pcp.NewLabel("a", "of a repeated row")).Add("first", "")
			rows.Add("third", "")
			rows.LabelNext(pcp.NewLabel("a", "keyed")).AddKeyed("", "fourth", "")
			rows.LabelNext(pcp.NewLabel("c", "of no row"))
			return nil
		}
		r := serve(t, registry(t, rows))
		r.fetch("t.row")
		inDom := r.desc("t.row").InDom
		labels, err := r.InstanceLabels(t.Context(), inDom)
		must(t, err)
		keyed, err := r.InstanceID(t.Context(), inDom, "fourth")
		must(t, err)
		equal(t, fmt.Sprint(labels[0], labels[1], labels[2], labels[keyed]), want)
	}
}

func TestLabelNextOutlastsAFetchedRow(t *testing.T) {
	names := []string{"skipped", "plain", "brief"}
	rows := table("t.row", nil)
	rows.Collect = func(_ context.Context, rows *pmda.Rows[string]) error {
		for _, name := range names {
			if name != "plain" {
				rows.LabelNext(pcp.NewLabel("name", name))
			}
			rows.Add(name, name)
		}
		if rows.Fetching() {
			names = nil
		}
		return nil
	}
	r := serve(t, registry(t, rows))
	inDom := r.desc("t.row").InDom
	r.SetProfile(pmcd.Only(inDom, 1, 2))
	r.expect("1=plain 2=brief", "t.row")
	labels, err := r.InstanceLabels(t.Context(), inDom)
	equal(t, fmt.Sprint(labels[1], labels[2], err), `{} {"name":"brief"} <nil>`)
}
