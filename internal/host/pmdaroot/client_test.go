package pmdaroot

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

var web = Container{PID: 4242, Hostname: "web-1", Cgroup: "machine.slice/web.scope"}

// A mock is a pmdaroot that knows the container "web", and misbehaves on demand.
type mock struct {
	socket string
	dials  atomic.Int32
}

// startMock passes each message through send, which returns the bytes to write, or nil to hang up.
func startMock(t *testing.T, send func(message) []byte) (*mock, *Client) {
	t.Helper()
	dir, err := os.MkdirTemp("", "root") // t.TempDir can be too long for a socket
	pcplab.Check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	m := &mock{socket: filepath.Join(dir, "s")}
	l, err := net.Listen("unix", m.socket)
	pcplab.Check(t, err)
	t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			m.dials.Add(1)
			go serve(conn, send)
		}
	}()
	c := New(m.socket)
	t.Cleanup(c.Close)
	return m, c
}

func serve(conn net.Conn, send func(message) []byte) {
	defer conn.Close()
	for out := send(message{kind: typeGreeting, number: 7}); out != nil; {
		if _, err := conn.Write(out); err != nil {
			return
		}
		request, err := readMessage(conn)
		if err != nil {
			return
		}
		answer := message{kind: request.kind + 1, status: pcp.ErrNoContainer}
		if request.name == "web" {
			answer.status, answer.number = 0, int32(web.PID)
			answer.name = map[uint32]string{typeHostname: web.Hostname, typeCgroup: web.Cgroup}[request.kind]
		}
		out = send(answer)
	}
}

func wantWeb(t *testing.T, c *Client) {
	t.Helper()
	if got, err := c.Lookup(t.Context(), "web"); got != web || err != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, web)
	}
}

func TestConcurrentLookupsShareOneConnection(t *testing.T) {
	m, c := startMock(t, message.encode)
	var wg sync.WaitGroup
	for _, unknown := range []string{"db", "", "web\x00", strings.Repeat("n", maxName+1)} {
		wg.Go(func() {
			for range 20 {
				wantWeb(t, c)
				if _, err := c.Lookup(t.Context(), unknown); !errors.Is(err, pcp.ErrNoContainer) {
					t.Errorf("%.10q: got %v", unknown, err)
				}
			}
		})
	}
	wg.Wait()
	if n := m.dials.Load(); n != 1 {
		t.Errorf("dialled %d times", n)
	}
}

func TestCancelledLookupKeepsTheConnection(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	release := make(chan struct{})
	m, c := startMock(t, func(answer message) []byte {
		if answer.status < 0 {
			cancel()
			<-release
		}
		return answer.encode()
	})
	if _, err := c.Lookup(ctx, "slow"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	close(release)
	wantWeb(t, c) // and not the late answer
	if n := m.dials.Load(); n != 1 {
		t.Errorf("dialled %d times", n)
	}
}

func TestBrokenConnectionIsDialledAgain(t *testing.T) {
	var hangUp atomic.Bool
	m, c := startMock(t, func(answer message) []byte {
		if hangUp.Swap(false) {
			return nil
		}
		return answer.encode()
	})
	wantWeb(t, c)
	hangUp.Store(true)
	wantWeb(t, c)
	if n := m.dials.Load(); n != 2 {
		t.Errorf("dialled %d times", n)
	}
}

func TestCloseEndsAWaitingLookup(t *testing.T) {
	asked := make(chan struct{})
	_, c := startMock(t, func(answer message) []byte {
		if answer.kind != typeGreeting {
			close(asked)
			<-t.Context().Done()
		}
		return answer.encode()
	})
	go func() {
		<-asked
		c.Close()
	}()
	for range 2 {
		if _, err := c.Lookup(t.Context(), "web"); !errors.Is(err, net.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
}

func TestBadPeersAreNamed(t *testing.T) {
	for want, send := range map[string]func(message) []byte{
		"speaks version": func(message) []byte { return []byte("HTTP/1.1 400 Bad Request\r\n") },
		"not 0x9000":     func(message) []byte { return message{kind: typePID}.encode() },
		"PERMISSION":     func(message) []byte { return message{kind: typeGreeting, status: pcp.ErrPermission}.encode() },
		"unsupported":    func(message) []byte { return message{kind: typeGreeting}.encode() },
		"EOF":            func(message) []byte { return nil },
	} {
		m, c := startMock(t, send)
		_, err := c.Lookup(t.Context(), "web")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), m.socket) {
			t.Errorf("got %v, want the socket and %q", err, want)
		}
	}
	if err := New("/no/such/socket").Connect(t.Context()); !errors.Is(err, syscall.ENOENT) {
		t.Errorf("got %v", err)
	}
}

func TestRealPmdaroot(t *testing.T) {
	tree := pcplab.NewTree(t)
	line, id := tree.Pmdaroot(t), tree.AddContainer(t, "web", os.Getpid())
	pmcd := tree.Start(t, pcplab.Config{Agents: []string{line}, Roots: []string{pcplab.Dynamic("x", 1)}})
	c := New(tree.Path("var/pmcd/root.socket"))
	defer c.Close()
	if err := c.Connect(t.Context()); err != nil {
		t.Fatal(err)
	}
	conn := c.conn
	for _, name := range []string{"no-such-container", strings.Repeat("n", maxName)} {
		if _, err := c.Lookup(t.Context(), name); !errors.Is(err, pcp.ErrNoContainer) {
			t.Errorf("%.20s: got %.200v", name, err)
		}
	}
	if c.conn != conn {
		t.Error("pmdaroot hung up")
	}

	hostname, _ := os.Hostname()
	for _, name := range []string{"web", id[:12]} {
		got, err := c.Lookup(t.Context(), name)
		if errors.Is(err, os.ErrPermission) {
			continue // entering a namespace, even our own, takes a capability that root in a container may lack
		}
		if err != nil || got.PID != os.Getpid() || got.Hostname != hostname || !strings.Contains(got.Cgroup, id) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}

	pcplab.Check(t, pmcd.Restart())
	if _, err := c.Lookup(t.Context(), "no-such-container"); !errors.Is(err, pcp.ErrNoContainer) {
		t.Errorf("after a restart: got %v", err)
	}
}

func FuzzReadMessage(f *testing.F) {
	f.Add(message{kind: typeGreeting, number: 7}.encode())
	f.Add(message{kind: typeCgroup + 1, number: 1, name: web.Cgroup}.encode())
	f.Add(message{kind: typePID + 1, status: pcp.ErrNoContainer}.encode()[:20])
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := readMessage(bytes.NewReader(data))
		if err != nil {
			return
		}
		if again, err := readMessage(bytes.NewReader(m.encode())); again != m || err != nil {
			t.Errorf("%+v came back as %+v, %v", m, again, err)
		}
	})
}
