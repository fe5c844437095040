package receiver

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/pmdago/pmda/internal/host/ratelog"
)

// A port is a receiver on loopback, which counts the points that are no retries.
type port struct {
	address string
	counted atomic.Int64
	closed  chan struct{} // gets a token for each connection that the receiver has closed
}

type closeNoter struct {
	net.Listener
	closed chan<- struct{}
}

func (l closeNoter) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return notedConn{conn.(*net.TCPConn), l.closed}, nil
}

type notedConn struct {
	*net.TCPConn
	closed chan<- struct{}
}

func (c notedConn) Close() error {
	c.closed <- struct{}{}
	return c.TCPConn.Close()
}

func startPort(t *testing.T) *port {
	t.Helper()
	t.Parallel()
	l := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	p := &port{address: l.Addr().String(), closed: make(chan struct{}, 10)}
	r := &Receiver{Log: ratelog.New(slog.New(slog.DiscardHandler)), UserOf: func(net.Conn) (int, error) { return 1000, nil }}
	r.Consume = func(push Push) (Outcome, error) {
		if !push.Retry {
			p.counted.Add(int64(push.Points))
		}
		return Outcome{}, nil
	}
	go func() { _ = r.Serve(t.Context(), closeNoter{l, p.closed}) }()
	return p
}

func (p *port) dial(t *testing.T) net.Conn {
	t.Helper()
	conn := must(new(net.Dialer).DialContext(t.Context(), "tcp", p.address))
	t.Cleanup(func() { conn.Close() })
	return conn
}

func (p *port) want(t *testing.T, counted int64) {
	t.Helper()
	if got := p.counted.Load(); got != counted {
		t.Errorf("%d are counted, want %d", got, counted)
	}
}

// A Collector closes the connections that its pool has no room for, and its queue can hold a twin back.
func TestOnlyAnUnreadReplyIsLost(t *testing.T) {
	p := startPort(t)
	for i, readsAll := range []bool{true, false, true, true} {
		conn := p.dial(t)
		must(fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s", httpPath, jsonEncoding, len(oneDelta), oneDelta))
		if readsAll {
			reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
			must(0, err)
			must(0, reply.Body.Close())
		} else {
			must(conn.Read(make([]byte, 1)))
		}
		must(0, conn.Close())
		<-p.closed
		p.want(t, []int64{1, 2, 2, 3}[i])
		time.Sleep(retryPause)
	}
}

func TestACallThatIsCancelledAfterItsReplyCountsOnce(t *testing.T) {
	p := startPort(t)
	conn := p.dial(t)
	must(io.WriteString(conn, http2.ClientPreface))
	frames := http2.NewFramer(conn, conn)
	must(0, frames.WriteSettings())
	message := asProtobuf(oneDelta)
	body := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	var header bytes.Buffer
	encoder := hpack.NewEncoder(&header)
	export := func(stream uint32) {
		header.Reset()
		for _, f := range [][2]string{{":method", "POST"}, {":scheme", "http"}, {":authority", "localhost"}, {":path", grpcPath}, {"content-type", string(grpcEncoding)}} {
			must(0, encoder.WriteField(hpack.HeaderField{Name: f[0], Value: f[1]}))
		}
		must(0, frames.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: header.Bytes(), EndHeaders: true}))
		must(0, frames.WriteData(stream, false, body[:7]))
		must(0, frames.WriteData(stream, true, body[7:]))
		for {
			if trailers, is := must(frames.ReadFrame()).(*http2.HeadersFrame); is && trailers.StreamEnded() {
				return
			}
		}
	}
	export(1)
	export(3)
	must(0, frames.WriteRSTStream(1, http2.ErrCodeCancel))
	export(5)
	p.want(t, 2)
	export(7)
	p.want(t, 3)
}

// However the bytes are cut, the same calls are found.
func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x00\x00\x02\x00\x01\x00\x00\x00\x01ab\x00\x00\x00\x00\x01\x00\x00\x00\x03\x00\x00\x04\x03\x00\x00\x00\x00\x01\x00\x00\x00\x08"), uint8(4))
	f.Fuzz(func(t *testing.T, frames []byte, size uint8) {
		var lost [2]map[uint64]int
		for i, size := range []int{1 + len(frames), 1 + int(size)} {
			c := calls{retries: new(retries)}
			c.watch([]byte(http2.ClientPreface))
			for piece := range slices.Chunk(frames, size) {
				c.watch(piece)
			}
			c.abandon(true)
			lost[i] = map[uint64]int{}
			for hash, h := range c.retries.young {
				lost[i][hash] = h.lost
			}
		}
		if !maps.Equal(lost[0], lost[1]) {
			t.Errorf("whole, %v are lost, and in pieces %v", lost[0], lost[1])
		}
	})
}
