package pmda_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

func client(t *testing.T, sources ...pmda.Source) *pmdatest.Client {
	t.Helper()
	return pmdatest.StartHandler(t, pmda.Agent{Name: "t", Domain: domain, Timeout: time.Minute}, registry(t, sources...)).Client()
}

func groupOf[R any](row R) *pmda.Group[R] {
	return &pmda.Group[R]{Prefix: "t", Collect: func(context.Context) (R, error) { return row, nil }}
}

func tableOf[R any](rows ...R) *pmda.Table[R] {
	return &pmda.Table[R]{Prefix: "t", Collect: func(_ context.Context, out *pmda.Rows[R]) error {
		for i, row := range rows {
			out.Add(fmt.Sprint("r", i), row)
		}
		return nil
	}}
}

type embedded struct{ Inner int8 }

type everyType struct {
	sync.Mutex
	embedded
	Small    int16
	Byte     uint8
	Narrow   int32
	Int      int
	Wide     uint64 `pcp:"a.b,counter,KiB/s,id=3.4" help:"one line\nand more"`
	Float    float32
	Double   float64
	Up       bool
	Text     string
	Raw      []byte
	Took     time.Duration
	At       time.Time
	Maybe    *uint32
	Null     sql.NullInt64
	NullText sql.Null[string]
	NullTime sql.NullTime
	Count    atomic.Int64
	Flag     atomic.Bool
	Nested   *struct{ CPUs **int }
	private  int `pcp:"shown"`
	hidden   int
	Skipped  chan int `pcp:"-"`
}

func TestFieldsOfEveryType(t *testing.T) {
	full := &everyType{
		embedded: embedded{-1}, Small: -2, Byte: 255, Narrow: -4, Int: -5, Wide: 1 << 63, Float: 0.5, Double: -0.25, Up: true,
		Text: "x", Raw: []byte{1, 0}, Took: time.Second, At: time.UnixMilli(1500), Maybe: new(uint32(7)),
		Null: sql.NullInt64{Int64: 8, Valid: true}, NullText: sql.Null[string]{V: "y", Valid: true},
		NullTime: sql.NullTime{Time: time.Unix(9, 0), Valid: true}, Nested: &struct{ CPUs **int }{new(new(10))}, private: 11, hidden: 12,
	}
	full.Count.Store(-13)
	full.Flag.Store(true)
	invalid := &everyType{Null: sql.NullInt64{Int64: 8}, Nested: &struct{ CPUs **int }{new(*int)}}
	table, group, missing := serve(t, registry(t, tableOf(full, invalid))), serve(t, registry(t, groupOf(full))), serve(t, registry(t, groupOf[*everyType](nil)))
	cases := []struct{ name, desc, value, zero string }{
		{"inner", "int32 none", "-1", "0"}, {"small", "int32 none", "-2", "0"}, {"byte", "uint32 none", "255", "0"},
		{"narrow", "int32 none", "-4", "0"}, {"int", "int64 none", "-5", "0"}, {"a.b", "uint64 Kbyte / sec", "9223372036854775808", "0"},
		{"float", "float32 none", "0.5", "0"}, {"double", "float64 none", "-0.25", "0"}, {"up", "uint32 none", "1", "0"},
		{"text", "string none", "x", ""}, {"raw", "aggregate none", "0100", ""}, {"took", "int64 nanosec", "1000000000", "0"},
		{"at", "float64 sec", "1.5", "none"}, {"maybe", "uint32 none", "7", "none"}, {"null", "int64 none", "8", "none"},
		{"null_text", "string none", "y", "none"}, {"null_time", "float64 sec", "9", "none"}, {"count", "int64 none", "-13", "0"},
		{"flag", "uint32 none", "1", "0"}, {"nested.cpus", "int64 none", "10", "none"}, {"shown", "int64 none", "11", "0"},
	}
	var names, values []string
	for _, c := range cases {
		name := "t." + c.name
		equal(t, fmt.Sprint(table.desc(name).Type, " ", table.desc(name).Units), c.desc)
		group.expect(c.value, name)
		missing.expect("", name)
		names, values = append(names, name), append(values, strings.TrimSuffix("0="+c.value+" 1="+c.zero, " 1=none"))
	}
	table.expect(strings.Join(values, " | "), names...)

	c := client(t, groupOf(full))
	equal(t, len(c.Names("t")), len(cases))
	oneLine, long := c.Help("t.a.b")
	equal(t, fmt.Sprint(c.Desc("t.a.b").PMID, c.Desc("t.a.b").Sem, " ", oneLine, "|", strings.Contains(long, "and more")), "400.3.4 counter one line|true")
}

func TestFieldsMixWithColumnsInAnyOrderOfRows(t *testing.T) {
	for _, growAt := range []int{-1, 0, 2500} {
		checkMixedColumns(t, growAt)
	}
}

// checkMixedColumns calls Grow before the row with a number, if there is one.
func checkMixedColumns(t *testing.T, growAt int) {
	t.Helper()
	type row struct {
		Half uint32
		Word int64
	}
	const size = 5000 // several blocks
	var order atomic.Int64
	rows := &pmda.Table[row]{
		Prefix:  "t",
		Columns: []pmda.Column[row]{pmda.Col(pmda.Metric{Name: "t.sum"}, func(r row) int64 { return r.Word + int64(r.Half) })},
		Collect: func(_ context.Context, rows *pmda.Rows[row]) error {
			for i := range size {
				if i == growAt {
					rows.Grow(size - i)
				}
				n := i * int(order.Load()) % size
				rows.Add(fmt.Sprint(n), row{uint32(n), int64(2 * n)})
			}
			return nil
		},
	}
	r := serve(t, registry(t, rows))
	for _, step := range []int{1, 7, 333} {
		order.Store(int64(step))
		for factor, samples := range strings.Split(r.fetch("t.half", "t.word", "t.sum"), " | ") {
			var want []string
			for i := range size {
				want = append(want, fmt.Sprint(i*step%size, "=", i*step%size*(factor+1)))
			}
			equal(t, samples, strings.Join(want, " "))
		}
		r.expect(r.fetch("t.sum")+" | "+r.fetch("t.half")+" | "+r.fetch("t.word"), "t.sum", "t.half", "t.word")
	}
}

func TestNilRowAndUnnamedRowsFailWithACause(t *testing.T) {
	type row struct{ N int }
	unnamed := &pmda.Table[row]{Prefix: "u", Collect: func(_ context.Context, rows *pmda.Rows[row]) error {
		rows.Append(row{1})
		return nil
	}}
	srv := pmdatest.StartHandler(t, pmda.Agent{Name: "t", Domain: domain, Timeout: time.Minute}, registry(t, tableOf(&row{1}, nil), unnamed))
	for metric, cause := range map[string]string{"t.n": "a row is nil", "u.n": "Rows.Append needs"} {
		if err := srv.Client().FetchError(metric); err == nil || !strings.Contains(srv.Log(), cause) {
			t.Errorf("%s: got %v, with the log:\n%s", metric, err, srv.Log())
		}
	}
}

type index struct {
	Name  string `pcp:"index,instance"`
	Scans int
}

type database struct {
	Name    string `pcp:"database,instance"`
	Owner   string `pcp:",label"`
	Size    int
	Indexes []*index `pcp:"index"`
}

type server struct {
	Databases []database       `pcp:"database" help:"the databases"`
	Sessions  map[string]int64 `pcp:",count,key=state"`
	Peers     map[struct {
		Addr string
		Port uint16
	}]*struct{ Lag int } `pcp:"peer"`
}

func aServer() server {
	return server{
		Databases: []database{{"my shop", "ann", 1, []*index{{"a::b", 2}, nil, {"c", 3}}}, {"empty", "bob", 4, nil}},
		Sessions:  map[string]int64{"idle": 5, "active": 6},
	}
}

func TestChildTables(t *testing.T) {
	poller := &pmda.Poller[server]{Prefix: "t", Read: func(context.Context, pmda.Target) (server, error) { return aServer(), nil }}
	must(t, poller.SetTargets(pmda.Target{Name: "r0", Labels: pcp.Labels{pcp.NewLabel("zone", 1), pcp.NewLabel("owner", "hidden")}}))
	held := &pmda.KeyedMap[struct{ Host string }, server]{Init: func(s *server) { *s = aServer() }}
	held.Get(struct{ Host string }{"r0"})
	for name, c := range map[string]struct {
		source         pmda.Source
		parent, labels string
	}{
		"group":  {groupOf(aServer()), "", `{"agent":"t","database":"my shop","index":"c","owner":"ann"}`},
		"table":  {tableOf(aServer()), "r0::", `{"agent":"t","database":"my shop","index":"c","owner":"ann","t":"r0"}`},
		"poller": {poller, "r0::", `{"agent":"t","database":"my shop","index":"c","owner":"ann","target":"r0","zone":1}`},
		"map":    {held.Source("t"), "r0::", `{"agent":"t","database":"my shop","host":"r0","index":"c","owner":"ann"}`},
	} {
		t.Run(name, func(t *testing.T) {
			reg := registry(t, c.source)
			srv := pmdatest.StartHandler(t, pmda.Agent{Name: "t", Domain: domain, Timeout: time.Minute}, reg)
			client := srv.Client()
			for metric, want := range map[string]string{
				"t.database.size":        "map[@empty:4 @my%20shop:1]",
				"t.database.index.scans": "map[@my%20shop::a%3A%3Ab:2 @my%20shop::c:3]",
				"t.sessions":             "map[@active:6 @idle:5]",
				"t.peer.lag":             "map[]",
			} {
				equal(t, fmt.Sprint(pmdatest.FetchInstances[int64](client, metric)), strings.ReplaceAll(want, "@", c.parent))
			}
			equal(t, client.Labels("t.database.index.scans", c.parent+"my%20shop::c").String(), c.labels)
			equal(t, strings.Contains(client.Labels("t.sessions", c.parent+"idle").String(), `"state":"idle"`), true)
			reg.Unregister(c.source)
			equal(t, len(client.Names("")), 0)
			must(t, reg.Register(c.source))
		})
	}
}

func TestAGroupIsReadOnceForAllItsTables(t *testing.T) {
	var reads atomic.Int32
	var fail atomic.Bool
	r := serve(t, registry(t, &pmda.Group[server]{Prefix: "t", Collect: func(context.Context) (server, error) {
		if reads.Add(1); fail.Load() {
			return server{}, pcp.ErrAgain
		}
		return aServer(), nil
	}}))
	r.expect("0=1 1=4 | 0=2 1=3 | 0=6 1=5", "t.database.size", "t.database.index.scans", "t.sessions")
	equal(t, reads.Load(), 1)
	fail.Store(true)
	equal(t, strings.Count(r.fetch("t.database.size", "t.sessions"), "PM_ERR_AGAIN"), 2)
}

func TestRowsOfANumberedParentMayShareAName(t *testing.T) {
	type process struct{ Threads map[int]int }
	c := client(t, &pmda.Table[process]{
		Prefix: "t", InDom: &pmda.InDom{Name: "t.process", Numbered: true},
		Collect: func(_ context.Context, rows *pmda.Rows[process]) error {
			rows.AddID(7, "sh", process{map[int]int{1: 1}})
			rows.AddID(8, "sh", process{map[int]int{1: 2}})
			return nil
		},
	})
	equal(t, fmt.Sprint(pmdatest.FetchInstances[int](c, "t.threads")), "map[7::sh::1:1 8::sh::1:2]")
}

func TestATargetKeepsItsLabelWhileItIsDown(t *testing.T) {
	poller := &pmda.Poller[struct{ N int }]{Prefix: "t", Read: func(context.Context, pmda.Target) (r struct{ N int }, _ error) {
		return r, errors.New("down")
	}}
	must(t, poller.SetTargets(pmda.Target{Name: "a"}))
	equal(t, client(t, poller).Labels("t.poll.up", "a").String(), `{"agent":"t","target":"a"}`)
}

func TestHistogramFields(t *testing.T) {
	type timed struct {
		Took  pmda.Histogram `pcp:",s" help:"time to answer"`
		Sizes *pmda.Histogram
	}
	m := pmda.KeyedMap[struct{ Route string }, timed]{MaxRows: 1, Init: func(r *timed) { r.Took.Bounds = []float64{1} }}
	for _, route := range []string{"GET /a", "GET /a", "/b"} {
		m.Get(struct{ Route string }{route}).Took.Observe(0.5)
	}
	single := groupOf(m.Get(struct{ Route string }{"GET /a"}))
	single.Prefix = "one"
	c := client(t, m.Source("t"), single)
	equal(t, fmt.Sprint(pmdatest.FetchInstances[uint64](c, "t.took.count")), "map[GET%20/a:2 __overflow__:1]")
	equal(t, pmdatest.FetchInstances[uint64](c, "t.took.bucket")["GET%20/a::-inf-1"], 2)
	equal(t, c.Labels("t.took.bucket", "GET%20/a::1-inf").String(), `{"agent":"t","route":"GET /a"}`)
	equal(t, fmt.Sprint(pmdatest.Fetch[uint64](c, "t.took.all.count"), c.Desc("t.took.sum").Units), "3 sec")
	equal(t, len(pmdatest.FetchInstances[uint64](c, "t.sizes.count")), 0)
	equal(t, pmdatest.Fetch[float64](c, "one.took.sum"), 1)
}

type cycle struct{ Next *cycle }

func TestWrongDeclarationsNameTheField(t *testing.T) {
	type named struct {
		Name string `pcp:",instance"`
		N    int
	}
	for want, source := range map[string]pmda.Source{
		`field N: "countr" is not counter`: groupOf(struct {
			N int `pcp:",countr"`
		}{}),
		`field N: a tag begins with the name`: groupOf(struct {
			N int `pcp:"counter,bytes"`
		}{}),
		`field N: its tag gives units twice`: groupOf(struct {
			N int `pcp:",bytes,ms"`
		}{}),
		`field N: "4 KiB" is not`: groupOf(struct {
			N int `pcp:",4 KiB"`
		}{}),
		`field N: "id=3" is not in the form`: groupOf(struct {
			N int `pcp:",id=3"`
		}{}),
		`field N: the name "a-b" is not`: groupOf(struct {
			N int `pcp:"a-b"`
		}{}),
		`field S: a counter must be a number`: groupOf(struct {
			S string `pcp:",counter"`
		}{}),
		`field D: its type is served in nanosec, not sec`: groupOf(struct {
			D time.Duration `pcp:",s"`
		}{}),
		`field B: its name, t.a, is also that of field A`: groupOf(struct {
			A int
			B int `pcp:"a"`
		}{}),
		`field F: a label or a key must be`: tableOf(struct {
			F float64 `pcp:",label"`
		}{}),
		`field Rows.Name: its row, or one that holds it, already has a label called "name"`: tableOf(struct {
			named
			Rows []named
		}{}),
		`field In.C: the type chan int cannot be served`:      groupOf(struct{ In struct{ C chan int } }{}),
		`field Mu: the type sync.Mutex has no field to serve`: groupOf(&struct{ Mu sync.Mutex }{}),
		`field P: the type atomic.Pointer[int] has no field`:  groupOf(&struct{ P atomic.Pointer[int] }{}),
		`field Größe: "größe" is not a name`:                  groupOf(struct{ Größe int }{}),
		`field List: the type []int is not a slice of struct`: groupOf(struct{ List []int }{}),
		`field Rows: no field of struct { N int } names its`:  groupOf(struct{ Rows []struct{ N int } }{}),
		`field ByRate: a label or a key must be`:              groupOf(struct{ ByRate map[float64]int }{}),
		`field cycle.Next: the type pmda_test.cycle contains`: groupOf(cycle{}),
		`field named.Name: a Group has no instance`:           groupOf(named{}),
		`its rows are of type int, which is not a struct`:     groupOf(1),
		`a Group has no columns`:                              groupOf(struct{ n int }{}),
		`its Table has no Collect`:                            &pmda.Table[server]{Prefix: "t"},
		`field F: a label or a key must be a string, an`:      new(pmda.KeyedMap[struct{ F *int }, named]).Source("t"),
	} {
		if err := new(pmda.Registry).Register(source); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestHistogramOfARowHasThatRowsInstance(t *testing.T) {
	type process struct {
		N    int
		Wait *pmda.Histogram
	}
	for name, add := range map[string]func(*pmda.Rows[process], process){
		"by id":  func(rows *pmda.Rows[process], p process) { rows.AddID(7, "sh", p) },
		"by key": func(rows *pmda.Rows[process], p process) { rows.AddKeyed("key", "sh", p) },
	} {
		for _, numbered := range []bool{false, true} {
			firstOf := func(metric string) string {
				table := &pmda.Table[process]{Prefix: "t", InDom: &pmda.InDom{Name: "t.process", Numbered: numbered}}
				table.Collect = func(_ context.Context, rows *pmda.Rows[process]) error {
					add(rows, process{Wait: new(pmda.Histogram)})
					return nil
				}
				return serve(t, registry(t, table)).fetch(metric)
			}
			if own, count := firstOf("t.n"), firstOf("t.wait.count"); own != count {
				t.Errorf("%s, numbered %t: the row is %s and its histogram %s", name, numbered, own, count)
			}
		}
	}
}
