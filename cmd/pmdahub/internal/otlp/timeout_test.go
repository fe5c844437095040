package otlp

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// A pipeListener hands out connections in memory, whose deadlines follow a bubble's clock.
type pipeListener struct {
	conns  chan net.Conn
	closed <-chan struct{}
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (pipeListener) Close() error   { return nil }
func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func TestSlowRequestsAreCutOff(t *testing.T) {
	inBubble(t, func(r *rig) {
		l := pipeListener{make(chan net.Conn), r.t.Context().Done()}
		door := &Door{expire: DefaultExpire, userOf: func(net.Conn) (int, error) { return 1000, nil }}
		done := make(chan error)
		go func() { done <- door.serve(r.t.Context(), l, r.table, r.handler.log) }()
		r.t.Cleanup(func() { <-done })

		// trickle sends start at once, and then rest at a byte a second. It returns all that comes back.
		trickle := func(start, rest string) (reply string, took time.Duration) {
			client, server := net.Pipe()
			defer client.Close()
			l.conns <- server
			go func() {
				for _, err := io.WriteString(client, start); err == nil && rest != ""; rest = rest[1:] {
					time.Sleep(time.Second)
					_, err = io.WriteString(client, rest[:1])
				}
			}()
			began := time.Now()
			return string(must(io.ReadAll(client))), time.Since(began)
		}
		body := request("", gauge("g", at(0, 1, 1)))
		head := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n", metricsPath, jsonEncoding, len(body))

		if reply, took := trickle(head[:len(head)/2], head[len(head)/2:]+body); strings.Contains(reply, "200 OK") || took != headerTimeout {
			t.Errorf("a slow header ends after %v, with %q", took, reply)
		}
		reply, took := trickle(head, body)
		parsed, err := http.ReadResponse(bufio.NewReader(strings.NewReader(reply)), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer parsed.Body.Close()
		if parsed.StatusCode != http.StatusServiceUnavailable || parsed.Header.Get("Retry-After") == "" || !strings.Contains(reply, "to arrive") || took != bodyTimeout {
			t.Errorf("a slow body ends after %v, with %q", took, reply)
		}
		if names := r.names("hub"); len(names) != 0 {
			t.Errorf("requests that were cut off have brought %q", names)
		}

		// One that is slow, but in time, is taken.
		const last = 20
		if reply, _ := trickle(head+body[:len(body)-last], body[len(body)-last:]); !strings.Contains(reply, "200 OK") {
			t.Errorf("the reply is %q", reply)
		}
		r.want("g", values{"0": 1})
	})
}
