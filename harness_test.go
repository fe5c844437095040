package pmda_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

const domain = 400

// A rig serves a handler as a real agent does: unlike in package pmdatest,
// collectors run inline under the watchdog.
type rig struct {
	testing.TB
	*pmcd.Client
	agent pmda.Agent
	peer  *pmcd.Agent
	log   *lockedBuffer
	stop  func()
	open  func() (net.Conn, error)
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// serve serves h on a unix socket.
func serve(t testing.TB, h pmda.Handler, options ...func(*pmda.Agent)) *rig {
	t.Helper()
	dir, err := os.MkdirTemp("", "rig") // The path from t.TempDir can be too long for a socket.
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	path := filepath.Join(dir, "socket")
	listener, err := net.Listen("unix", path)
	must(t, err)
	return serveOn(t, listener, func() (net.Conn, error) { return net.Dial("unix", path) }, h, options)
}

// serveInMemory is serve for a test that runs on the clock of package synctest.
func serveInMemory(t testing.TB, h pmda.Handler, options ...func(*pmda.Agent)) *rig {
	t.Helper()
	l := &memoryListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	return serveOn(t, l, l.dial, h, options)
}

type memoryListener struct {
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func (l *memoryListener) dial() (net.Conn, error) {
	ours, theirs := net.Pipe()
	l.conns <- theirs
	return ours, nil
}

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (*memoryListener) Addr() net.Addr { return memoryAddr{} }

type memoryAddr struct{}

func (memoryAddr) Network() string { return "pipe" }
func (memoryAddr) String() string  { return "pipe" }

func serveOn(t testing.TB, listener net.Listener, open func() (net.Conn, error), h pmda.Handler, options []func(*pmda.Agent)) *rig {
	t.Helper()
	r := &rig{TB: t, log: new(lockedBuffer), open: open}
	r.agent = pmda.Agent{
		Name: "t", Domain: domain, StateDir: t.TempDir(),
		Timeout: time.Minute, Credentials: true, Logger: slog.New(slog.NewTextHandler(r.log, nil)),
	}
	for _, option := range options {
		option(&r.agent)
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- r.agent.Serve(ctx, listener, h) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-served; !errors.Is(err, context.Canceled) {
			t.Errorf("Serve returned %v", err)
		}
		if strings.Contains(r.log.String(), "internal error") {
			t.Errorf("the library panicked:\n%s", r.log)
		}
	})
	t.Cleanup(r.stop)
	r.peer = r.connect()
	r.Client = r.peer.NewClient(nil)
	return r
}

func timeout(d time.Duration) func(*pmda.Agent) { return func(a *pmda.Agent) { a.Timeout = d } }
func stateIn(dir string) func(*pmda.Agent)      { return func(a *pmda.Agent) { a.StateDir = dir } }

func registry(t testing.TB, sources ...pmda.Source) *pmda.Registry {
	t.Helper()
	reg := new(pmda.Registry)
	must(t, reg.Register(sources...))
	return reg
}

func (r *rig) dial() net.Conn {
	r.Helper()
	conn, err := r.open()
	must(r, err)
	r.Cleanup(func() { conn.Close() })
	return conn
}

func (r *rig) connect() *pmcd.Agent {
	r.Helper()
	peer, err := pmcd.Connect(r.Context(), r.dial(), pmcd.Options{Handshake: time.Minute, Timeout: 2 * time.Minute})
	must(r, err)
	return peer
}

// as returns r with another client.
func (r *rig) as(c *pmcd.Client) *rig {
	other := *r
	other.Client = c
	return &other
}

// A wire is a connection for sending exact bytes.
type wire struct {
	testing.TB
	conn   net.Conn
	reader *pdu.Reader
}

func (r *rig) wire() *wire {
	r.Helper()
	w := &wire{TB: r, conn: r.dial()}
	w.reader = pdu.NewReader(w.conn, pdu.MaxResult)
	w.receive()
	w.send(0, &pdu.Creds{Version: pdu.Version})
	return w
}

func (w *wire) send(from int32, m pdu.Message) {
	w.Helper()
	_, err := w.conn.Write(pdu.Append(nil, from, m))
	must(w, err)
}

func (w *wire) receive() pdu.Message {
	w.Helper()
	p, err := w.reader.Next()
	must(w, err)
	m, err := pdu.Decode(p)
	must(w, err)
	return m
}

func (r *rig) desc(name string) pcp.Desc {
	r.Helper()
	desc, err := r.Metric(r.Context(), name)
	must(r, err)
	return desc
}

// fetch renders one fetch as "1 | 0=a 1=b | PM_ERR_AGAIN".
func (r *rig) fetch(names ...string) string {
	r.Helper()
	descs, ids := make([]pcp.Desc, len(names)), make([]pcp.PMID, len(names))
	for i, name := range names {
		descs[i] = r.desc(name)
		ids[i] = descs[i].PMID
	}
	result, err := r.Fetch(r.Context(), ids...)
	must(r, err)
	var metrics []string
	for i, v := range result.Vectors {
		samples, err := v.Samples(descs[i].Type)
		must(r, err)
		var values []string
		for _, s := range samples {
			values = append(values, strings.TrimPrefix(fmt.Sprintf("%d=%v", s.Instance, s.Value), "-1="))
		}
		if v.Code < 0 {
			_, symbol, _ := strings.Cut(strings.TrimSuffix(v.Code.Error(), ")"), "(")
			values = []string{symbol}
		}
		metrics = append(metrics, strings.Join(values, " "))
	}
	return strings.Join(metrics, " | ")
}

func (r *rig) expect(want string, names ...string) {
	r.Helper()
	equal(r, r.fetch(names...), want)
}

// expectNames checks what a walk from prefix lists.
func (r *rig) expectNames(prefix string, want ...string) {
	r.Helper()
	names, err := r.Traverse(r.Context(), prefix)
	must(r, err)
	equal(r, fmt.Sprint(names), fmt.Sprint(want))
}

func (r *rig) await(want string, names ...string) {
	r.Helper()
	eventually(r, fmt.Sprint(names, " to be ", want), func() bool { return r.fetch(names...) == want })
}

func (r *rig) expectLog(parts ...string) {
	r.Helper()
	for _, part := range parts {
		eventually(r, "the log to say "+part, func() bool { return strings.Contains(r.log.String(), part) })
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for limit := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func isError(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got the error %v, want %v", got, want)
	}
}

func constant[T pcp.Native](name string, value T) *pmda.Scalar[T] {
	return funcOf(name, func() T { return value })
}

func funcOf[T pcp.Native](name string, get func() T) *pmda.Scalar[T] {
	return pmda.Func(pmda.Metric{Name: name}, get)
}

func group(name string, collect func(context.Context) (int, error)) *pmda.Group[int] {
	return &pmda.Group[int]{Collect: collect, Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: name}, itself[int])}}
}

func itself[T any](v T) T { return v }

// table serves each row's name as the metric called name.
func table(name string, rows func() []string) *pmda.Table[string] {
	return &pmda.Table[string]{
		InDom: &pmda.InDom{Name: name},
		Collect: func(_ context.Context, r *pmda.Rows[string]) error {
			for _, row := range rows() {
				r.Add(row, row)
			}
			return nil
		},
		Columns: []pmda.Column[string]{pmda.Col(pmda.Metric{Name: name}, itself[string])},
	}
}

func fixed(rows ...string) func() []string { return func() []string { return rows } }
