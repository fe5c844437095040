package faults

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/host/account"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

const (
	faultyPackage = "./test/faults/faulty"
	domain        = 493

	// timeout stands in for the default of 2 s. pmcd keeps its own 5 s, so a
	// request that waited for a stuck callback would end in a drop.
	timeout = 500 * time.Millisecond

	tryAgain = "Try again"
)

func faultyConfig(line string) pcplab.Config {
	return pcplab.Config{Agents: []string{line}, Roots: []string{pcplab.Dynamic("faulty", domain)}}
}

// onPipe returns a pmcd that starts the faulty agent.
func onPipe(t *testing.T, args ...string) pcplab.Config {
	t.Helper()
	return faultyConfig(pcplab.Pipe("faulty", domain, pcplab.Build(t, faultyPackage), args...))
}

// An address is where a socket agent listens.
type address struct {
	io   pmda.IO
	addr string
}

func newAddress(t *testing.T, tree *pcplab.Tree, io pmda.IO) address {
	t.Helper()
	if io == pmda.Unix {
		return address{io, tree.Path("agent.socket")}
	}
	return address{io, strconv.Itoa(pcplab.Port(t))}
}

func (a address) flag() string { return fmt.Sprintf("--%v=%s", a.io, a.addr) }

func (a address) config() pcplab.Config {
	return faultyConfig(fmt.Sprintf("faulty %d socket %v %s", domain, a.io, a.addr))
}

// dial waits for the agent to listen. The connection lasts as long as the test.
func (a address) dial(t *testing.T) (conn net.Conn) {
	t.Helper()
	network, addr := "unix", a.addr
	if a.io != pmda.Unix {
		network, addr = "tcp", "127.0.0.1:"+addr
	}
	pcplab.Eventually(t, func() (err error) {
		conn, err = net.Dial(network, addr)
		return err
	})
	t.Cleanup(func() { _ = conn.Close() })
	pcplab.Check(t, conn.SetDeadline(time.Now().Add(pcplab.Timeout)))
	return conn
}

// launch starts the faulty agent by itself, and waits until it listens.
func (a address) launch(t *testing.T, tree *pcplab.Tree, args ...string) *pcplab.Process {
	t.Helper()
	agent := tree.Background(t, pcplab.Build(t, faultyPackage), append(args, a.flag(), "-l-")...)
	a.dial(t)
	return agent
}

// eachSocket runs a test on a unix and on a TCP socket.
func eachSocket(t *testing.T, test func(*testing.T, *pcplab.Tree, address)) {
	t.Helper()
	eachSocketIn(t, pcplab.NewTree, test)
}

func eachSocketIn(t *testing.T, newTree func(testing.TB) *pcplab.Tree, test func(*testing.T, *pcplab.Tree, address)) {
	t.Helper()
	for _, io := range []pmda.IO{pmda.Unix, pmda.Inet} {
		t.Run(io.String(), func(t *testing.T) {
			t.Parallel()
			tree := newTree(t)
			test(t, tree, newAddress(t, tree, io))
		})
	}
}

// A logBuffer is a log that can be read while it is written.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func awaitText(t *testing.T, text func() string, parts ...string) {
	t.Helper()
	pcplab.Eventually(t, func() error { return lacks(text(), parts...) })
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	if err := lacks(text, parts...); err != nil {
		t.Error(err)
	}
}

func lacks(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("no %q in:\n%.4000s", part, text)
		}
	}
	return nil
}

func agentLog(tree *pcplab.Tree, name string) func() string {
	return func() string {
		text, _ := os.ReadFile(tree.LogDir() + "/" + name + ".log") // it may not exist yet
		return string(text)
	}
}

// newRegistry holds the sources and faulty.pid, which is always healthy.
func newRegistry(t *testing.T, sources ...pmda.Source) *pmda.Registry {
	t.Helper()
	reg := new(pmda.Registry)
	pcplab.Check(t, reg.Register(append(sources, pmda.Func(pmda.Metric{Name: "faulty.pid"}, os.Getpid))...))
	return reg
}

// embed runs an agent inside the test, where the race detector sees the library
// at work. It returns the agent's log.
func (a address) embed(t *testing.T, tree *pcplab.Tree, h pmda.Handler, allowUsers ...string) *logBuffer {
	t.Helper()
	return a.embedWithTimeout(t, tree, h, timeout, allowUsers...)
}

func (a address) embedWithTimeout(t *testing.T, tree *pcplab.Tree, h pmda.Handler, timeout time.Duration, allowUsers ...string) *logBuffer {
	t.Helper()
	log := new(logBuffer)
	agent := pmda.Agent{
		Name: "faulty", Domain: domain, IO: a.io, Addr: a.addr, AllowUsers: allowUsers,
		Timeout: timeout, StateDir: tree.StateDir(), Logger: slog.New(slog.NewTextHandler(log, nil)),
	}
	ended := make(chan error, 1)
	go func() { ended <- agent.ListenAndServe(t.Context(), h) }()
	t.Cleanup(func() {
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("ListenAndServe: %v", err)
		}
		if t.Failed() {
			t.Logf("the agent's log:\n%.8000s", log)
		}
	})
	a.dial(t)
	return log
}

// serve puts the sources under a real pmcd, which must never drop them.
func serve(t *testing.T, sources ...pmda.Source) (*client, *logBuffer) {
	t.Helper()
	return serveHandler(t, newRegistry(t, sources...))
}

func serveHandler(t *testing.T, h pmda.Handler) (*client, *logBuffer) {
	t.Helper()
	tree := pcplab.NewTree(t)
	a := newAddress(t, tree, pmda.Unix)
	log := a.embed(t, tree, h)
	daemon := tree.Start(t, a.config())
	t.Cleanup(func() { wantDrops(t, daemon, 0) })
	return newClient(t, daemon), log
}

func wantDrops(t *testing.T, daemon *pcplab.PMCD, want int) {
	t.Helper()
	if got := daemon.Drops("faulty"); got != want {
		t.Errorf("pmcd dropped the agent %d times; want %d", got, want)
	}
}

// A client is one monitoring tool connected to a real pmcd.
type client struct {
	*pmcd.Client
	daemon *pcplab.PMCD
}

func newClient(t *testing.T, daemon *pcplab.PMCD) *client {
	t.Helper()
	c, err := pmcd.Dial(t.Context(), "unix", daemon.Socket(), pmcd.Options{Timeout: pcplab.Timeout})
	pcplab.Check(t, err)
	t.Cleanup(c.Close)
	return &client{c, daemon}
}

func (c *client) desc(t *testing.T, name string) pcp.Desc {
	t.Helper()
	desc, err := c.Metric(t.Context(), name)
	pcplab.Check(t, err)
	return desc
}

// awaitCodes fetches the metrics together until each has its code; 0 stands
// for values. A busy machine can make a healthy collector late for a while.
func (c *client) awaitCodes(t *testing.T, want map[string]pcp.Error) {
	t.Helper()
	names := slices.Sorted(maps.Keys(want))
	var ids []pcp.PMID
	for _, name := range names {
		ids = append(ids, c.desc(t, name).PMID)
	}
	pcplab.Eventually(t, func() error {
		result, err := c.Fetch(t.Context(), ids...)
		pcplab.Check(t, err)
		for i, v := range result.Vectors {
			if code := min(v.Code, 0); code != want[names[i]] || code == 0 && len(v.Instances) == 0 {
				return fmt.Errorf("%s: %v; want code %d", names[i], v, int32(want[names[i]]))
			}
		}
		return nil
	})
}

// A runner runs the clients of one pmcd.
type runner interface {
	Run(name string, args ...string) (string, error)
}

// number waits until the metric has values, and returns the first.
func number(t *testing.T, daemon runner, name string) (n int) {
	t.Helper()
	pcplab.Eventually(t, func() error {
		out, _ := daemon.Run("pmprobe", "-v", name)
		var count int
		if _, err := fmt.Sscanf(out, name+" %d %d", &count, &n); err != nil {
			return errors.New(out)
		}
		return nil
	})
	return n
}

// needNobody returns an unprivileged account that the test can switch to.
func needNobody(t *testing.T) account.Account {
	t.Helper()
	nobody, err := account.Lookup("nobody")
	if err != nil || os.Geteuid() != 0 {
		t.Skip("needs root, and a user called nobody")
	}
	return nobody
}
