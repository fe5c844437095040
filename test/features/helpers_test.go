package features

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

const domain = 400

// A lab is an agent "demo", served inside the test process so that the race detector sees it, and its pmcd.
type lab struct {
	agent  pmda.Agent
	config pcplab.Config // by default, the names are dynamic and below "demo"
	tree   *pcplab.Tree
}

func (l lab) start(t *testing.T, h pmda.Handler) *pcplab.PMCD {
	t.Helper()
	if l.tree == nil {
		l.tree = pcplab.NewTree(t)
	}
	socket := l.listen(t, h)
	l.config.Agents = append(l.config.Agents, fmt.Sprintf("demo %d socket unix %s", domain, socket))
	l.config.Options = []string{"-t", "60"}
	if l.config.Roots == nil {
		l.config.Roots = []string{pcplab.Dynamic("demo", domain)}
	}
	pmcd := l.tree.Start(t, l.config)
	t.Cleanup(func() { wantNoDrop(t, pmcd, "demo") })
	return pmcd
}

// listen serves h until the test ends, and returns its socket.
func (l lab) listen(t *testing.T, h pmda.Handler) string {
	t.Helper()
	log, err := os.Create(l.tree.Path("log/pmcd/demo.log"))
	must(t, err)
	listener, err := net.Listen("unix", l.tree.Path("run/demo.socket"))
	must(t, err)
	l.agent.Name, l.agent.Domain, l.agent.StateDir = "demo", domain, cmp.Or(l.agent.StateDir, l.tree.StateDir())
	l.agent.Logger = slog.New(slog.NewTextHandler(log, nil))
	l.agent.Timeout = 30 * time.Second // lateness has its own tests, and must not creep into these on a busy machine

	ctx, stop := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := l.agent.Serve(ctx, listener, h); ctx.Err() == nil {
			t.Errorf("the agent stopped: %v", err)
		}
	}()
	t.Cleanup(func() {
		stop()
		<-done
		log.Close()
	})
	return listener.Addr().String()
}

// startProgram has pmcd start a built agent on a pipe, with its names dynamic.
func startProgram(t *testing.T, tree *pcplab.Tree, name string, domain int, program string, args ...string) *pcplab.PMCD {
	t.Helper()
	return tree.Start(t, pcplab.Config{
		Agents: []string{pcplab.Pipe(name, domain, program, args...)}, Roots: []string{pcplab.Dynamic(name, domain)}, Self: true,
	})
}

func wantNoDrop(t *testing.T, pmcd *pcplab.PMCD, agent string) {
	t.Helper()
	if n := pmcd.Drops(agent); n != 0 {
		t.Errorf("pmcd dropped %s %d times", agent, n)
	}
}

func registry(t *testing.T, sources ...pmda.Source) *pmda.Registry {
	t.Helper()
	reg := new(pmda.Registry)
	must(t, reg.Register(sources...))
	return reg
}

func constant[T pcp.Native](name string, value T) *pmda.Scalar[T] {
	return pmda.Func(pmda.Metric{Name: name}, func() T { return value })
}

// lengths is a table of the given names, whose one metric is each name's length.
func lengths(metric string, indom *pmda.InDom, names func() []string) *pmda.Table[string] {
	return &pmda.Table[string]{
		InDom: indom,
		Collect: func(_ context.Context, rows *pmda.Rows[string]) error {
			for _, name := range names() {
				rows.Add(name, name)
			}
			return nil
		},
		Columns: []pmda.Column[string]{pmda.Col(pmda.Metric{Name: metric}, func(name string) int { return len(name) })},
	}
}

func fixed(names ...string) func() []string { return func() []string { return names } }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantAll(t *testing.T, output string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(output, want) {
			t.Errorf("no %q in:\n%s", want, output)
		}
	}
}

func wantNone(t *testing.T, output string, unwanted ...string) {
	t.Helper()
	for _, text := range unwanted {
		if strings.Contains(output, text) {
			t.Errorf("%q is in:\n%s", text, output)
		}
	}
}

// attempt returns the output of a client that may well fail.
func attempt(pmcd *pcplab.PMCD, client string, args ...string) string {
	out, _ := pmcd.Run(client, args...)
	return out
}

var instanceLine = regexp.MustCompile(`(?s)inst \[(\d+) or "(.*?)"\] value (\S+)`)

// instanceIDs reads the output of pminfo -f.
func instanceIDs(output string) map[string]int {
	ids := map[string]int{}
	for _, match := range instanceLine.FindAllStringSubmatch(output, -1) {
		ids[match[2]], _ = strconv.Atoi(match[1])
	}
	return ids
}
