package services

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A column is a metric of a fake. With rows it has instances, numbered in that order.
type column struct {
	name    string
	aliases []string
	value   pcp.Value
	units   pcp.Units
	rows    []string

	sem      pcp.Sem // instant by default
	counting pdu.Counting
	values   []uint64 // for each row, in place of value
}

func number(name string, value uint64, rows ...string) column {
	return column{name: name, value: pcp.ValueOf(value), rows: rows}
}

// A fake is a Source whose ids are the places of its columns and rows.
type fake struct {
	*Process

	mu      sync.Mutex // guards the fields below
	columns []column
	changed bool
	delay   time.Duration
	err     error
	spoil   func(*pdu.Vector)
	told    []string
	stored  []pcp.Sample
	skipped []Skip
	closed  error
}

func (f *fake) with(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fake) set(columns ...column) { f.with(func() { f.columns, f.changed = columns, true }) }

func (f *fake) log() (text string) {
	f.with(func() { text = strings.Join(f.told, "\n") })
	return text
}

func (f *fake) Describe(Call) (*pdu.Description, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	d := new(pdu.Description)
	for i, c := range f.columns {
		desc := pcp.Desc{PMID: pcp.PMID(i), Type: c.value.Type(), InDom: pcp.NullInDom, Sem: cmp.Or(c.sem, pcp.Instant), Units: c.units}
		if c.rows != nil {
			desc.InDom = pcp.InDomID(i)
		}
		d.Metrics = append(d.Metrics, pdu.MetricDescription{Name: c.name, Aliases: c.aliases, Desc: desc, Help: "about " + c.name, Counting: c.counting})
	}
	return d, f.err
}

func (f *fake) Fetch(call Call, r Request) (reply Reply, err error) {
	var delay time.Duration
	f.with(func() { delay = f.delay })
	if left := time.Until(call.Deadline); delay > left {
		time.Sleep(left)
		return reply, ErrLate
	}
	time.Sleep(delay)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range r.PMIDs {
		v := &pdu.Vector{PMID: id}
		reply.Vectors = append(reply.Vectors, v)
		if int(id) >= len(f.columns) {
			continue
		}
		c := f.columns[id]
		v.Reset(id, c.value.Type())
		for i := range max(len(c.rows), 1) {
			if c.values != nil {
				c.value = pcp.ValueOf(c.values[i])
			}
			err = cmp.Or(err, v.AddValue(c.value))
			v.Instances = append(v.Instances, int32(i))
		}
		if c.rows == nil {
			v.Instances[0] = pcp.NoInstance
		}
		if f.spoil != nil {
			f.spoil(v)
		}
	}
	reply.Changed, f.changed, f.skipped = f.changed, false, r.Skip
	return reply, cmp.Or(f.err, err)
}

func (f *fake) Instances(_ Call, id pcp.InDomID) (instances []pdu.Row, _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, name := range f.columns[id].rows {
		instances = append(instances, pdu.Row{ID: int32(i), Name: name})
	}
	return instances, f.err
}

func (*fake) Labels(Call, pcp.InDomID) ([]pcp.LabelSet, error) { return nil, nil }

func (f *fake) Store(_ Call, samples []pcp.Sample) error {
	f.with(func() { f.stored = samples })
	return nil
}

func (f *fake) Tell(text string)   { f.with(func() { f.told = append(f.told, text) }) }
func (f *fake) Close(reason error) { f.with(func() { f.closed = reason }) }

type bench struct {
	*Table
	t      *testing.T
	client *pmda.Client
	ctx    context.Context
}

func newBench(t *testing.T, o Options) bench {
	t.Helper()
	o.Domain, o.Root, o.Logger = 470, "hub", cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	table := New(o)
	t.Cleanup(table.Close)
	return bench{table, t, (*pmda.Client)(client.New(t.Context(), 1, nil)), nil}
}

func (b bench) call() Call { return Call{Client: b.client, Deadline: b.Deadline(), Context: b.ctx} }

// join starts a process of "SERVICE" or "SERVICE/REPLICA".
func (b bench) join(who string, columns ...column) *fake {
	b.t.Helper()
	f := &fake{columns: columns}
	name, replica, _ := strings.Cut(who, "/")
	var err error
	if f.Process, err = b.Join(Publisher{Name: name, Replica: replica, Started: time.Now(), User: User{UID: 1000}}, f); err == nil {
		err = f.Refresh(b.Deadline())
	}
	if err != nil {
		b.t.Fatal(err)
	}
	return f
}

func (b bench) desc(name string) pcp.Desc {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	_, m := b.resolve("hub." + name)
	if m == nil {
		b.t.Fatalf("there is no metric %s", name)
	}
	return m.desc
}

func (b bench) listing() string {
	var names []string
	for _, leaf := range b.Leaves(b.call(), "hub") {
		names = append(names, strings.TrimPrefix(leaf.Name, "hub."))
	}
	return strings.Join(names, " ")
}

// fetch renders each metric as "7", "0:a=7 1:b=7", an error or "none", with commas between.
func (b bench) fetch(profile Profile, names ...string) string {
	b.t.Helper()
	var vectors []*pdu.Vector
	for _, name := range names {
		vectors = append(vectors, &pdu.Vector{PMID: b.desc(name).PMID})
	}
	b.Fetch(b.call(), vectors, profile)
	var texts []string
	for i, v := range vectors {
		desc := b.desc(names[i])
		samples, err := v.Samples(desc.Type)
		if err != nil {
			b.t.Fatalf("%s disagrees with its descriptor: %v", names[i], err)
		}
		var values []string
		for _, s := range samples {
			text := s.Value.String()
			if desc.InDom != pcp.NullInDom {
				found, _ := b.Instances(b.call(), pcp.InstanceQuery{InDom: desc.InDom, ID: s.Instance})
				text = fmt.Sprintf("%d:%s=%s", s.Instance, found[0].Name, text)
			}
			values = append(values, text)
		}
		if slices.Sort(values); v.Code < 0 {
			values = []string{v.Code.Error()}
		}
		texts = append(texts, cmp.Or(strings.Join(values, " "), "none"))
	}
	return strings.Join(texts, ", ")
}

func (b bench) want(want string, names ...string) {
	b.t.Helper()
	if got := b.fetch(nil, names...); got != want {
		b.t.Errorf("%v: got %q, want %q", names, got, want)
	}
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q lacks %q", got, want)
	}
}
