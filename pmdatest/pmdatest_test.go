package pmdatest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

var _ pmdatest.TB = testing.TB(nil)

var agent = pmda.Agent{Name: "demo", Domain: 470, Timeout: 30 * time.Second}

type setupFunc = func(context.Context, *pmda.Registry) error

func constant[T pcp.Native](name string, value T) pmda.Source {
	return pmda.Func(pmda.Metric{Name: name, Help: "a constant"}, func() T { return value })
}

func computed(name string, get func(context.Context) (string, error)) pmda.Source {
	return &pmda.Group[string]{Collect: get, Columns: []pmda.Column[string]{
		pmda.Col(pmda.Metric{Name: name, Help: "computed"}, func(s string) string { return s }),
	}}
}

// words is a table whose values are the lengths of its instances' names.
func words(names ...string) pmda.Source {
	return &pmda.Table[string]{
		InDom: &pmda.InDom{Name: "demo.word"},
		Collect: func(_ context.Context, rows *pmda.Rows[string]) error {
			for _, name := range names {
				rows.Add(name, name)
			}
			return nil
		},
		Labels: func(word string) pcp.Labels { return pcp.Labels{pcp.NewLabel("initial", word[:1])} },
		Columns: []pmda.Column[string]{pmda.Col(
			pmda.Metric{Name: "demo.length", Help: "letters\nHow long each word is.", Units: pcp.Bytes, Labels: pcp.Labels{pcp.NewLabel("initial", "?")}},
			func(word string) int { return len(word) })},
	}
}

// serve registers new sources in each run.
func serve(sources func() []pmda.Source) setupFunc {
	return func(_ context.Context, reg *pmda.Registry) error { return reg.Register(sources()...) }
}

var demo = serve(func() []pmda.Source {
	return []pmda.Source{
		constant("demo.up", true), constant("demo.age", time.Second), constant("demo.raw", []byte{1, 2}), words("one", "three"),
		computed("demo.broken", func(context.Context) (string, error) { return "", fmt.Errorf("no backend: %w", pcp.ErrValue) }),
	}
})

func TestValuesAndMetadata(t *testing.T) {
	t.Parallel()
	c := pmdatest.Start(t, agent, demo).Client()
	oneLine, long := c.Help("demo.length")
	for _, tc := range []struct {
		got  any
		want string
	}{
		{pmdatest.Fetch[bool](c, "demo.up"), "true"},
		{pmdatest.Fetch[time.Duration](c, "demo.age"), "1s"},
		{pmdatest.Fetch[[]byte](c, "demo.raw"), "[1 2]"},
		{pmdatest.FetchInstances[int](c, "demo.length", "three"), "map[three:5]"},
		{pmdatest.FetchInstances[int64](c, "demo.length"), "map[one:3 three:5]"},
		{c.FetchError("demo.broken"), pcp.ErrValue.Error()},
		{c.FetchError("demo.absent"), pcp.ErrName.Error()},
		{c.FetchError("demo.up"), "<nil>"},
		{pmdatest.Store(c, "demo.up", false), pcp.ErrPermission.Error()},
		{pmdatest.Store(c, "demo.up", 1.5), "pmdatest: the metric's type is uint32, but the value's is float64"},
		{slices.Sorted(slices.Values(c.Names("demo"))), "[demo.age demo.broken demo.length demo.raw demo.up]"},
		{c.Names("demo.absent"), "[]"},
		{c.Desc("demo.length").Units, "byte"},
		{oneLine, "letters"},
		{strings.Contains(long, "How long each word is."), "true"},
		{c.Instances("demo.length"), "[{0 one} {1 three}]"},
		{c.Labels("demo.length", ""), `{"agent":"demo","initial":"?"}`},
		{c.Labels("demo.length", "three"), `{"agent":"demo","initial":"t"}`},
	} {
		if got := fmt.Sprint(tc.got); got != tc.want {
			t.Errorf("got %s, want %s", got, tc.want)
		}
	}
}

func TestMistakesEndTheTestWithTheCause(t *testing.T) {
	t.Parallel()
	client := func(r *recorder) *pmdatest.Client { return pmdatest.Start(r, agent, demo).Client() }
	for want, test := range map[string]func(*recorder){
		`the uint32 "1", which is no string`: func(r *recorder) { pmdatest.Fetch[string](client(r), "demo.up") },
		"use FetchInstances":                 func(r *recorder) { pmdatest.Fetch[int](client(r), "demo.length") },
		`instance "two"`:                     func(r *recorder) { pmdatest.FetchInstances[int](client(r), "demo.length", "two") },
		"no backend":                         func(r *recorder) { pmdatest.Fetch[string](client(r), "demo.broken") }, // from the log
		"Agent.Name is empty":                func(r *recorder) { pmdatest.Start(r, pmda.Agent{}, demo) },
		"Handler is nil":                     func(r *recorder) { pmdatest.StartHandler(r, agent, nil) },
		`no rule "typo"`:                     func(r *recorder) { pmdatest.Start(r, agent, demo).Check("typo") },
		"make it with SaveSchema":            func(r *recorder) { pmdatest.Start(r, agent, demo).CheckSchema("absent.json") },
		"setup: no broker": func(r *recorder) {
			pmdatest.Start(r, agent, func(context.Context, *pmda.Registry) error { return errors.New("no broker") })
		},
		"setup: panic: no config\ngoroutine": func(r *recorder) {
			pmdatest.Start(r, agent, func(context.Context, *pmda.Registry) error { panic("no config") })
		},
		"setup: panic: runtime.Goexit was called": func(r *recorder) {
			pmdatest.Start(r, agent, func(context.Context, *pmda.Registry) error {
				runtime.Goexit() // as t.Fatal does
				return nil
			})
		},
	} {
		if r := record(test); !r.failed || !strings.Contains(r.log.String(), want) {
			t.Errorf("want a failure with %q, got:\n%s", want, &r.log)
		}
	}
}

func TestClients(t *testing.T) {
	t.Parallel()
	trusting := agent
	trusting.Credentials = true
	var visits pmda.PerClient[int]
	var ends sync.Map
	srv := pmdatest.Start(t, trusting, serve(func() []pmda.Source {
		return []pmda.Source{computed("demo.who", func(ctx context.Context) (string, error) {
			c := pmda.ClientFrom(ctx)
			uid, _ := c.UserID()
			pid, _ := c.ProcessID()
			*visits.Get(ctx)++
			ends.Store(uid, c.Done())
			return fmt.Sprint(uid, pid, []string{c.UserName(), c.Container()}, *visits.Get(ctx)), nil
		})}
	}))
	ann := srv.Client(pmdatest.User(7, 8), pmdatest.ProcessID(9), pmdatest.UserName("ann"), pmdatest.Container("web"))
	expect := func(c *pmdatest.Client, want string) {
		t.Helper()
		if got := pmdatest.Fetch[string](c, "demo.who"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect(ann, "7 9 [ann web] 1")
	expect(srv.Client(), "-1 -1 [ ] 1")
	expect(ann, "7 9 [ann web] 2")
	srv.Restart()
	expect(ann, "7 9 [ann web] 1")

	ann.Close()
	ended, _ := ends.Load(7)
	select {
	case <-ended.(<-chan struct{}):
	default:
		t.Error("Close returned before the agent knew")
	}
	if err := ann.FetchError("demo.who"); !errors.Is(err, pcp.ErrNotConnected) {
		t.Errorf("after Close: %v", err)
	}
}

func TestRestartKeepsStateInAPrivateFolder(t *testing.T) {
	t.Parallel()
	own := agent
	own.StateDir = t.TempDir()
	names := []string{"a", "b"}
	own.Cleanup = func() { names = []string{"c", "b"} }
	srv := pmdatest.Start(t, own, serve(func() []pmda.Source { return []pmda.Source{words(names...)} }))
	c := srv.Client()
	c.Instances("demo.length")
	srv.Restart()
	got := map[string]int32{}
	for _, inst := range c.Instances("demo.length") {
		got[inst.Name] = inst.ID
	}
	if !maps.Equal(got, map[string]int32{"b": 1, "c": 2}) {
		t.Errorf("after a restart the ids are %v", got)
	}
	if files, err := os.ReadDir(own.StateDir); err != nil || len(files) > 0 {
		t.Errorf("Agent.StateDir holds %v, %v", files, err)
	}
}

func TestSystemPmdarootIsNotAsked(t *testing.T) {
	system := t.TempDir()
	t.Setenv("PCP_VAR_DIR", system)
	t.Setenv("PCP_TMP_DIR", system)
	curious := agent
	curious.Containers = true
	if log := pmdatest.Start(t, curious, demo).Log(); !strings.Contains(log, "root.socket") || strings.Contains(log, system) {
		t.Errorf("the log is:\n%s", log)
	}
}

type doubling struct{ *pmda.Registry }

func (d doubling) Help(ctx context.Context, s pcp.Subject) (string, error) {
	help, err := d.Registry.Help(ctx, s)
	return help + " " + help, err
}

func TestWrapAndNotReady(t *testing.T) {
	t.Parallel()
	wrapped := agent
	wrapped.StartsNotReady, wrapped.Wrap = true, func(reg *pmda.Registry) pmda.Handler { return doubling{reg} }
	srv := pmdatest.Start(t, wrapped, demo)
	if help, _ := srv.Client().Help("demo.up"); help != "a constant a constant" {
		t.Errorf("help = %q", help)
	}
	srv.Check()
}

func TestCheck(t *testing.T) {
	t.Parallel()
	var reg pmda.Registry
	if err := demo(t.Context(), &reg); err != nil {
		t.Fatal(err)
	}
	for _, srv := range []*pmdatest.Server{pmdatest.Start(t, agent, demo), pmdatest.StartHandler(t, agent, &reg)} {
		c := srv.Client()
		if broken := srv.Check("slow"); !slices.Equal(broken, []string{"fetch-error"}) || !pmdatest.Fetch[bool](c, "demo.up") {
			t.Errorf("broken rules: %q", broken)
		}
	}

	runs := 0
	drifting := serve(func() []pmda.Source {
		runs++
		return []pmda.Source{pmda.Func(pmda.Metric{Name: "demo.x", ID: pmda.FixedID(0, runs)}, func() int { return 1 })}
	})
	r := record(func(r *recorder) { pmdatest.Start(r, agent, drifting).Check() })
	if !r.failed || !strings.Contains(r.log.String(), "error [restart] demo.x: after a restart its id changed from 0.1 to 0.2\nfix: ") {
		t.Errorf("got:\n%s", &r.log)
	}
}

func TestThePrintedIDSettlesACollision(t *testing.T) {
	t.Parallel()
	var first, second string
	for i, seen := 0, map[pcp.PMID]string{}; first == ""; i++ {
		second = fmt.Sprint("demo.m", i)
		first, seen[catalog.HashedID(second)] = seen[catalog.HashedID(second)], second
	}
	var pin pmda.ID
	colliding := serve(func() []pmda.Source {
		return []pmda.Source{constant(first, 1), pmda.Func(pmda.Metric{Name: second, Help: "late", ID: pin}, func() int { return 2 })}
	})
	var before pcp.PMID
	r := record(func(r *recorder) {
		srv := pmdatest.Start(r, agent, colliding)
		before = srv.Client().Desc(second).PMID
		srv.Check()
	})
	want := fmt.Sprintf("%s: its name hashes to the id of %s; pin it with ID: pmda.FixedID(%d, %d)", second, first, before.Cluster(), before.Item())
	if !strings.Contains(r.log.String(), want) {
		t.Fatalf("want %q, got:\n%s", want, &r.log)
	}
	pin = pmda.FixedID(before.Cluster(), before.Item())
	if broken := pmdatest.Start(t, agent, colliding).Check("slow"); len(broken) > 0 {
		t.Errorf("with the id pinned: %q", broken)
	}
}

func TestSchema(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "schema.json")
	pmdatest.Start(t, agent, serve(func() []pmda.Source { return []pmda.Source{constant("demo.up", true)} })).SaveSchema(path)
	pmdatest.Start(t, agent, demo).CheckSchema(path)
	r := record(func(r *recorder) {
		pmdatest.Start(r, agent, serve(func() []pmda.Source { return []pmda.Source{constant("demo.up", "yes")} })).CheckSchema(path)
	})
	if !r.failed || !strings.Contains(r.log.String(), "demo.up: its type changed from uint32 to string") {
		t.Errorf("got:\n%s", &r.log)
	}
}

func TestPoll(t *testing.T) {
	t.Parallel()
	for onDemand, want := range map[bool]string{false: "[1 1 2 0 4 5]", true: "[1 2 4 0 8 9]"} {
		polls, down := 0, false
		srv := pmdatest.Start(t, agent, func(_ context.Context, reg *pmda.Registry) error {
			p := &pmda.Poller[int]{
				InDom: &pmda.InDom{Name: "demo.server"}, HealthPrefix: "demo.poll", OnDemand: onDemand,
				Interval: time.Nanosecond, MaxAge: time.Nanosecond, Timeout: time.Minute,
				Read: func(context.Context, pmda.Target) (int, error) {
					if polls++; down {
						return 0, errors.New("down")
					}
					return polls, nil
				},
				Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "demo.polls"}, func(n int) int { return n })},
			}
			return errors.Join(p.SetTargets(pmda.Target{Name: "a"}), reg.Register(p))
		})
		c := srv.Client()
		var got []int
		fetch := func() { got = append(got, pmdatest.FetchInstances[int](c, "demo.polls")["a"]) }
		fetch()
		fetch()
		for _, down = range []bool{false, true, false} {
			srv.Poll()
			fetch()
		}
		srv.Restart()
		fetch()
		if fmt.Sprint(got) != want {
			t.Errorf("with OnDemand %v, got %v, want %s", onDemand, got, want)
		}
	}
	pmdatest.StartHandler(t, agent, new(pmda.BaseHandler)).Poll() // There is nothing to poll.
}

func TestPrivilegedComesBeforeSetup(t *testing.T) {
	t.Parallel()
	password, secretive := "", agent
	secretive.PrivilegedSetup = func(context.Context) error {
		password = "sesame"
		return nil
	}
	c := pmdatest.Start(t, secretive, serve(func() []pmda.Source { return []pmda.Source{constant("demo.word", password)} })).Client()
	if got := pmdatest.Fetch[string](c, "demo.word"); got != "sesame" {
		t.Errorf("setup saw %q", got)
	}
	secretive.PrivilegedSetup = func(context.Context) error { return errors.New("no file") }
	if r := record(func(r *recorder) { pmdatest.Start(r, secretive, demo) }); !strings.Contains(r.log.String(), "PrivilegedSetup function: no file") {
		t.Errorf("got:\n%s", &r.log)
	}
}
