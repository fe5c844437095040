package transport

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const testTimeout = time.Minute

// handshake says "A" and expects "P".
func handshake(peer io.ReadWriter) error {
	answer := make([]byte, 1)
	if _, err := peer.Write([]byte("A")); err != nil {
		return err
	}
	if _, err := io.ReadFull(peer, answer); err != nil || answer[0] != 'P' {
		return errors.New("not pmcd")
	}
	return nil
}

// socketDir is short enough for sockets, which t.TempDir need not be.
func socketDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "sock")
	must(t, err)
	t.Cleanup(func() { _, _ = os.Chmod(dir, 0o700), os.RemoveAll(dir) })
	return dir
}

func listen(t *testing.T, o Options) *Listener {
	t.Helper()
	if o.Addr == "" && o.Kind == Unix {
		o.Addr = socketDir(t) + "/s"
	} else if o.Addr == "" {
		o.Addr = "0"
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	o.Handshake = handshake
	l, err := Listen(o)
	must(t, err)
	l.handshakeTimeout = testTimeout
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

func dial(t *testing.T, addr, says string) net.Conn {
	t.Helper()
	network := "tcp"
	if addr[0] == '/' {
		network = "unix"
	}
	conn, err := net.Dial(network, addr)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(testTimeout)))
	_, _ = io.WriteString(conn, says) // it may have been refused already
	return conn
}

func accept(t *testing.T, l *Listener) *Channel {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	c, err := l.Accept(ctx)
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// connect plays pmcd up to the end of the handshake.
func connect(t *testing.T, l *Listener, addr string) (*Channel, net.Conn) {
	t.Helper()
	peer := dial(t, addr, "P")
	c := accept(t, l)
	_, err := io.ReadFull(peer, make([]byte, 1))
	must(t, err)
	return c, peer
}

// awaitRefusal runs Accept until peer is thrown out. It returns what the peer was sent
// and Accept's error.
func awaitRefusal(t *testing.T, l *Listener, peer net.Conn) (sent string, err error) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	received := make(chan []byte, 1)
	go func() {
		defer cancel()
		data, _ := io.ReadAll(peer)
		for l.lastRefusal.Load() == nil && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		received <- data
	}()
	if _, err = l.Accept(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("Accept: %v", err)
	}
	return string(<-received), err
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error %v; want %q in it", err, part)
		}
	}
}

func TestLoopbackOnly(t *testing.T) {
	for kind, host := range map[Kind]string{Inet: "127.0.0.1:", IPv6: "[::1]:"} {
		l := listen(t, Options{Kind: kind})
		c, _ := connect(t, l, l.String())
		if c.Kind() != kind || !strings.HasPrefix(c.String(), host) {
			t.Errorf("%v channel at %v; want %v at %v", c.Kind(), c, kind, host)
		}
	}
}

func TestServiceNameHasBothPorts(t *testing.T) {
	ports, err := resolvePorts("ssh") // known to Go even without /etc/services
	must(t, err)
	if ports[0] != 22 || len(ports) == 2 && ports[1] != 22<<8 {
		t.Errorf("ports: %v", ports)
	}
}

func TestListenErrors(t *testing.T) {
	_, taken, _ := net.SplitHostPort(listen(t, Options{Kind: Inet}).String())
	dir := socketDir(t)
	for _, tt := range []struct {
		Options
		cause string
	}{
		{Options{Kind: Inet, Addr: taken}, "address already in use"},
		{Options{Kind: Inet, Addr: "no-such-service"}, "unknown service"},
		{Options{Kind: Inet, Addr: "65536"}, "not a port number"},
		{Options{Kind: IPv6, Addr: "-1"}, "not a port number"},
		{Options{Kind: Inet, Addr: "localhost:7000"}, "only a port number"},
		{Options{Kind: Inet}, "is needed"},
		{Options{Kind: Unix}, "is needed"},
		{Options{Kind: Unix, Addr: "@abstract"}, "abstract"},
		{Options{Kind: Unix, Addr: dir + "/" + strings.Repeat("x", 108)}, "too long"},
		{Options{Kind: Unix, Addr: dir + "/absent/s"}, "no such file"},
		{Options{Kind: Unix, Addr: dir + "/s", AllowUsers: []string{"no-such-user"}}, `"no-such-user": no such user`},
		{Options{Kind: Pipe}, "not a kind of socket"},
	} {
		_, err := Listen(tt.Options)
		wantError(t, err, tt.Kind.String(), tt.Addr, tt.cause)
	}
}

func TestOtherProtocolsAreRefused(t *testing.T) {
	l := listen(t, Options{Kind: Inet})
	_, err := awaitRefusal(t, l, dial(t, l.String(), "GET / HTTP/1.1\r\n\r\n"))
	wantError(t, err, l.String(), "not pmcd")

	l = listen(t, Options{Kind: Unix})
	l.handshakeTimeout = 10 * time.Millisecond
	_, err = awaitRefusal(t, l, dial(t, l.String(), ""))
	wantError(t, err, l.String(), "no handshake within 10ms")
}

func TestCrowdDoesNotKeepPMCDOut(t *testing.T) {
	var log strings.Builder
	l := listen(t, Options{Kind: Inet, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	connect(t, l, l.String())
	crowd := make([]net.Conn, 2*maxPeers)
	for i := range crowd {
		crowd[i] = dial(t, l.String(), "")
	}
	connect(t, l, l.String())
	_, err := io.ReadAll(crowd[0])
	must(t, err, l.Close())
	_, err = io.ReadAll(crowd[len(crowd)-1])
	must(t, err)
	if lines := strings.Count(log.String(), "\n"); lines == 0 || lines > 3 {
		t.Errorf("log:\n%s", &log)
	}
}

func TestIdlestChannelGivesWay(t *testing.T) {
	l := listen(t, Options{Kind: Unix})
	busy, pmcd := connect(t, l, l.String())
	request := func() {
		t.Helper()
		_, err1 := pmcd.Write([]byte{1})
		_, err2 := busy.Read(make([]byte, 1))
		must(t, err1, err2)
	}
	request()
	idle, _ := connect(t, l, l.String())
	for range maxPeers - 1 {
		connect(t, l, l.String())
	}
	if _, err := idle.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the idle channel: %v", err)
	}
	must(t, l.Close())
	request()
	if _, err := l.Accept(t.Context()); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept after Close: %v", err)
	}
}

func TestUsersNotListedAreRefusedUnheard(t *testing.T) {
	us := strconv.Itoa(os.Geteuid())
	for _, kind := range checkedKinds() {
		l := listen(t, Options{Kind: kind, AllowUsers: []string{"12345"}})
		sent, err := awaitRefusal(t, l, dial(t, l.String(), "P"))
		wantError(t, err, "user id "+us+" is not allowed")
		if sent != "" {
			t.Errorf("%v: the peer was sent %q", kind, sent)
		}
		l = listen(t, Options{Kind: kind, AllowUsers: []string{"12345", us}})
		connect(t, l, l.String())
	}
}

func checkedKinds() []Kind {
	if runtime.GOOS == "linux" {
		return []Kind{Unix, Inet, IPv6}
	}
	return []Kind{Unix}
}

// A scriptedListener hands out the given results in turn.
type scriptedListener struct {
	net.Listener
	results []func() (net.Conn, error)
}

func (s *scriptedListener) Accept() (net.Conn, error) {
	next := s.results[0]
	s.results = s.results[1:]
	return next()
}

func TestAdopt(t *testing.T) {
	socket, err := net.Listen("unix", socketDir(t)+"/s")
	must(t, err)
	ours, peer := net.Pipe()
	go func() { _, _ = peer.Read(make([]byte, 1)); _, _ = peer.Write([]byte("P")) }()
	l, err := Adopt(&scriptedListener{socket, []func() (net.Conn, error){
		func() (net.Conn, error) { return nil, syscall.EMFILE },
		func() (net.Conn, error) { return ours, nil },
		socket.Accept,
	}}, Options{Handshake: handshake, AllowUsers: []string{}, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	accept(t, l)
	must(t, socket.Close())
	if _, err := l.Accept(t.Context()); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept on a socket that its owner closed: %v", err)
	}
	must(t, l.Close())
}

// A disguisedConn claims addresses, and has no descriptor to ask.
type disguisedConn struct {
	net.Conn
	addr net.Addr
}

func (c disguisedConn) LocalAddr() net.Addr  { return c.addr }
func (c disguisedConn) RemoteAddr() net.Addr { return c.addr }

func TestUnknownUsersAreRefused(t *testing.T) {
	users := allowedUsers{listed: []int{0}}
	wantError(t, users.check(disguisedConn{addr: &net.UnixAddr{}}), "cannot tell its user", "hides its socket")
	wantError(t, users.check(disguisedConn{addr: &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}}), "not on loopback")
}
