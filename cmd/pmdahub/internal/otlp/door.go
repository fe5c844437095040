// Package otlp is the hub's door for OTLP/HTTP, over which OpenTelemetry's SDKs
// push metrics. docs/otlp.md describes it for users.
//
// A request passes through the handler, which admits and decodes it, to the
// store. That holds a service for each name, a sender for each of its processes,
// a stream for each instrument, and a series for each set of attributes. A source
// presents a sender to the table of services.
package otlp

import (
	"context"
	"crypto/tls"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/host/ratelog"
)

const (
	listenRetry    = time.Second
	maxHeaderBytes = 32 << 10
)

// A Door takes OTLP at one address. [Config.Load] makes one.
type Door struct {
	addr   string
	expire time.Duration
	access access
	tls    *tls.Config
	userOf func(net.Conn) (int, error)
}

// Serve puts what is pushed into table until ctx ends. While the address is in
// use it keeps trying, so that the hub's other services are not held up.
func (d *Door) Serve(ctx context.Context, table *services.Table, logger *slog.Logger) {
	faults := ratelog.New(logger)
	for {
		l, err := new(net.ListenConfig).Listen(ctx, "tcp", d.addr)
		if err == nil {
			logger.Info("taking OTLP", "address", d.addr)
			err = d.serve(ctx, l, table, faults)
		}
		if ctx.Err() == nil {
			faults.Warn("cannot take OTLP; trying again", slog.String("address", d.addr), err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(listenRetry):
		}
	}
}

// serve returns when ctx ends or l fails, and has then taken its services out of table.
func (d *Door) serve(ctx context.Context, l net.Listener, table *services.Table, faults *ratelog.Log) error {
	h := &handler{store: newStore(table, d.expire), access: d.access, log: faults, decoding: make(chan struct{}, maxDecoding)}
	server := &http.Server{
		Handler: h, ConnContext: withConnection, MaxHeaderBytes: maxHeaderBytes, ErrorLog: log.New(serverLog{faults}, "", 0),
		ReadHeaderTimeout: headerTimeout, ReadTimeout: bodyTimeout, WriteTimeout: 2 * bodyTimeout,
		// A connection that stays open shows that its sender is still there.
		IdleTimeout: max(2*d.expire, DefaultExpire),
	}
	l = &listener{Listener: l, userOf: d.userOf, log: faults, bodies: budget{limit: maxBodyBytes}, peers: map[int]*peer{}}
	if d.tls != nil {
		l = tls.NewListener(l, d.tls)
	}
	stop := context.AfterFunc(ctx, func() { _ = server.Close() })
	defer stop()
	err := server.Serve(l)
	_ = server.Close()
	for range maxDecoding { // Requests that are being applied finish, and no others begin.
		h.decoding <- struct{}{}
	}
	h.store.close()
	return err
}

// serverLog keeps the HTTP server's complaints, which any peer can cause, from flooding the log.
type serverLog struct{ faults *ratelog.Log }

func (l serverLog) Write(line []byte) (int, error) {
	l.faults.Print(slog.LevelWarn, "OTLP connection failed", slog.String("door", "otlp"), slog.String("error", strings.TrimSpace(string(line))))
	return len(line), nil
}
