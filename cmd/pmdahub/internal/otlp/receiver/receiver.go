// Package receiver takes OTLP's requests for metrics over HTTP and gRPC, on one port.
// It decides who may send, bounds what is in progress, and tells retries from new requests.
package receiver

import (
	"context"
	"crypto/tls"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/wire"
	"github.com/pmdago/pmda/internal/host/ratelog"
)

// A Push is a request that has been admitted and read.
type Push struct {
	wire.Request
	UID int // of the sender, or services.TokenUser

	// Retry says that its deltas have been counted already.
	Retry bool
}

// An Outcome is what a sender is told of a request that was not refused whole.
type Outcome struct {
	Rejected int      // points
	Messages []string // the reasons for that, and warnings
}

// A Receiver has the settings of a port.
type Receiver struct {
	Token    string // "" if there is none
	Hostname string
	TLS      *tls.Config // nil for none; it must offer the protocols h2 and http/1.1
	Log      *ratelog.Log

	// Consume applies a push, whose memory it must not keep. An error means that the
	// table of services refused it all.
	Consume func(Push) (Outcome, error)

	// UserOf returns who is at the other end of a connection. It is [SocketOwner] but in tests.
	UserOf func(net.Conn) (int, error)
}

// Serve returns when l fails, or when ctx has ended and the requests in progress have been answered.
func (r *Receiver) Serve(ctx context.Context, l net.Listener) error {
	server := &http.Server{
		Handler: &handler{Receiver: r, decoding: make(chan struct{}, maxDecoding), stopping: ctx}, ConnContext: withConnection,
		MaxHeaderBytes: maxHeaderBytes, ErrorLog: log.New(serverLog{r.Log}, "", 0), Protocols: new(http.Protocols),
		ReadHeaderTimeout: headerTimeout, ReadTimeout: bodyTimeout, WriteTimeout: 2 * bodyTimeout, IdleTimeout: idleTimeout,
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(newListener(l, r)) }()
	defer server.Close()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	// A request that has been counted needs its reply, or the next hub would count its retry.
	wait, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	_ = server.Shutdown(wait) // Connections that are left are closed.
	return ctx.Err()
}

type connectionKey struct{}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, conn)
}

// serverLog keeps the HTTP server's complaints, which any peer can cause, from flooding the log.
type serverLog struct{ faults *ratelog.Log }

func (l serverLog) Write(line []byte) (int, error) {
	l.faults.Print(slog.LevelWarn, "OTLP connection failed", slog.String("receiver", "otlp"), slog.String("error", strings.TrimSpace(string(line))))
	return len(line), nil
}

// Limits on requests, which docs/otlp.md states.
const (
	maxHeaderBytes = 32 << 10
	maxBody        = 20 << 20 // bytes, before and after decompression, as the specification recommends
	maxPoints      = 1_000_000

	maxConnections   = 1024     // of one user
	maxUserBodyBytes = 48 << 20 // of the requests that one user has in progress
	maxBodyBytes     = 96 << 20 // of all requests in progress
	maxDecoding      = 2        // requests at once, of different users

	headerTimeout = 10 * time.Second
	bodyTimeout   = 30 * time.Second
	queueTimeout  = 5 * time.Second // for a request to begin being decoded
	idleTimeout   = 5 * time.Minute
	stopTimeout   = 40 * time.Millisecond // pmcd kills an agent 150 ms after it has told it to stop
)
