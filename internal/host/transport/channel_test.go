package transport

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// A pipePeer is pmcd's end of a pipe channel.
type pipePeer struct{ in, out *os.File }

func (p pipePeer) Read(b []byte) (int, error)  { return p.in.Read(b) }
func (p pipePeer) Write(b []byte) (int, error) { return p.out.Write(b) }
func (p pipePeer) Close() error                { return errors.Join(p.in.Close(), p.out.Close()) }

func pipePair(t *testing.T) (*Channel, io.ReadWriteCloser) {
	t.Helper()
	requests, toAgent, err1 := os.Pipe()
	fromAgent, replies, err2 := os.Pipe()
	must(t, err1, err2)
	c, err := newPipeChannel(int(requests.Fd()), int(replies.Fd()))
	must(t, err, requests.Close(), replies.Close())
	peer := pipePeer{fromAgent, toAgent}
	t.Cleanup(func() { _, _ = c.Close(), peer.Close() })
	return c, peer
}

func socketPair(kind Kind) func(*testing.T) (*Channel, io.ReadWriteCloser) {
	return func(t *testing.T) (*Channel, io.ReadWriteCloser) {
		t.Helper()
		l := listen(t, Options{Kind: kind})
		return connect(t, l, l.String())
	}
}

func memoryPair(t *testing.T) (*Channel, io.ReadWriteCloser) {
	t.Helper()
	ours, peer := net.Pipe()
	c, err := newSocketChannel(ours, Pipe, "memory")
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c, peer
}

// pairs has every way that a channel can be built.
var pairs = map[string]func(*testing.T) (*Channel, io.ReadWriteCloser){
	"pipe": pipePair, "inet": socketPair(Inet), "unix": socketPair(Unix), "memory": memoryPair,
}

func TestWriteBuffersKeepsEveryByteInOrder(t *testing.T) {
	for name, pair := range pairs {
		t.Run(name, func(t *testing.T) {
			c, peer := pair(t)
			source := rand.NewChaCha8([32]byte{})
			random := rand.New(source)
			for _, shape := range []struct{ parts, maxSize int }{{0, 1}, {3, 1}, {5, 40}, {3000, 9}, {1100, 6000}, {3, 2 << 20}} {
				parts := make([][]byte, shape.parts)
				for i := range parts {
					parts[i] = make([]byte, random.IntN(shape.maxSize))
					_, _ = source.Read(parts[i])
				}
				want := bytes.Join(parts, nil)
				done := make(chan error)
				go func() { done <- c.WriteBuffers(parts) }()
				got := make([]byte, len(want))
				_, err := io.ReadFull(peer, got)
				must(t, err, <-done)
				if !bytes.Equal(got, want) || !bytes.Equal(bytes.Join(parts, nil), want) || c.Lent() {
					t.Errorf("%+v: the bytes or the parts changed, or are still lent", shape)
				}
			}
		})
	}
}

func TestLent(t *testing.T) {
	c, peer := pipePair(t)
	if !c.canLend {
		t.Skip("only Linux lends memory to a pipe")
	}
	step := func(written, read int, want bool) {
		t.Helper()
		must(t, c.WriteBuffers([][]byte{make([]byte, written)}))
		_, err := io.ReadFull(peer, make([]byte, read))
		must(t, err)
		if c.Lent() != want {
			t.Errorf("after writing %d and reading %d bytes, Lent() = %v", written, read, !want)
		}
	}
	step(100, 0, false)
	step(minLoanSize, minLoanSize, true)
	step(1, 100, true)
	step(0, 1, false)
	step(1, 0, false)
	if len(c.loan.parts) != 0 {
		t.Error("the channel holds on to memory that was read")
	}
}

func TestRefusedLoanFallsBackToCopying(t *testing.T) {
	l := listen(t, Options{Kind: Unix})
	c, peer := connect(t, l, l.String())
	c.canLend = true // which the kernel refuses for a socket
	want := bytes.Repeat([]byte("x"), minLoanSize)
	go func() { _, _ = c.WriteBuffers([][]byte{want}), c.Close() }()
	if got, err := io.ReadAll(peer); err != nil || !bytes.Equal(got, want) {
		t.Errorf("read %d bytes, %v", len(got), err)
	}
}

func TestNoAllocation(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux is tuned")
	}
	c, peer := pipePair(t)
	small, large := make([]byte, 16), make([]byte, minLoanSize)
	many, lent := make([][]byte, 20), [][]byte{large}
	for i := range many {
		many[i] = small
	}
	buf := make([]byte, len(large)+21*len(small))
	allocs := testing.AllocsPerRun(20, func() {
		_, _ = peer.Write(small)
		_, _ = c.Read(buf)
		_, _ = c.Write(small)
		_, _ = c.WriteBuffers(many), c.WriteBuffers(lent)
		_, _ = io.ReadFull(peer, buf)
	})
	if allocs != 0 {
		t.Errorf("%v allocations for each request", allocs)
	}
}

func TestCloseEndsBlockedCalls(t *testing.T) {
	for name, pair := range pairs {
		t.Run(name, func(t *testing.T) {
			c, peer := pair(t)
			if c.in != c.out && runtime.GOOS != "linux" {
				t.Skip("only Linux can interrupt a pipe")
			}
			errs := make(chan error)
			go func() { _, err := c.Read(make([]byte, 1)); errs <- err }()
			go func() { _, err := c.Write(make([]byte, 32<<20)); errs <- err }()
			_, err := peer.Read(make([]byte, 1))
			time.Sleep(10 * time.Millisecond) // not needed to pass, only to let both calls block
			must(t, err, c.Close(), c.Close())
			for range 2 {
				if err := <-errs; !errors.Is(err, net.ErrClosed) {
					t.Errorf("blocked call: %v", err)
				}
			}
			if err := c.WriteBuffers([][]byte{{1}}); !errors.Is(err, net.ErrClosed) {
				t.Errorf("later call: %v", err)
			}
			_, err = io.Copy(io.Discard, peer)
			must(t, err)
		})
	}
}

func TestReadsAndCloseAtEitherPace(t *testing.T) {
	for name, pair := range pairs {
		t.Run(name, func(t *testing.T) {
			c, peer := pair(t)
			if c.InMemory() || c.in != c.out && runtime.GOOS != "linux" {
				t.Skip("it has only one way to wait, or cannot be interrupted")
			}
			var sent byte
			pass := func(after time.Duration) {
				sent++
				data := []byte{sent}
				if write := func() { _, _ = peer.Write(data) }; after == 0 {
					write()
				} else {
					time.AfterFunc(after, write)
				}
				got := make([]byte, 2)
				if n, err := c.Read(got); n != 1 || err != nil || got[0] != sent {
					t.Fatalf("read %v, %v; want %d", got[:n], err, sent)
				}
			}
			for _, burst := range []bool{true, false, true} {
				for c.InBurst() != burst {
					if burst {
						pass(0)
					} else {
						pass(5 * shortWait)
					}
				}
				pass(0)
			}
			time.AfterFunc(10*time.Millisecond, func() { c.Close() })
			if _, err := c.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
				t.Errorf("a read during Close: %v", err)
			}
			_, err := io.Copy(io.Discard, peer)
			must(t, err)
		})
	}
}

func TestPeerLeaves(t *testing.T) {
	for name, pair := range pairs {
		t.Run(name, func(t *testing.T) {
			c, peer := pair(t)
			must(t, peer.Close())
			if _, err := c.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				t.Errorf("Read: %v", err)
			}
			err := c.WriteBuffers([][]byte{make([]byte, 32<<20)})
			if !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) && !errors.Is(err, net.ErrClosed) {
				t.Errorf("WriteBuffers: %v", err)
			}
		})
	}
}

func TestNewDescriptorsDoNotBlockAndAreNotInherited(t *testing.T) {
	for name, pair := range pairs {
		t.Run(name, func(t *testing.T) {
			c, _ := pair(t)
			if c.conn != nil {
				return
			}
			for _, d := range []*descriptor{c.in, c.out} {
				flags, err1 := unix.FcntlInt(uintptr(d.fd), unix.F_GETFD, 0)
				status, err2 := unix.FcntlInt(uintptr(d.fd), unix.F_GETFL, 0)
				must(t, err1, err2)
				if flags&unix.FD_CLOEXEC == 0 || status&unix.O_NONBLOCK == 0 {
					t.Errorf("flags %#x, status %#x", flags, status)
				}
			}
		})
	}
}
