// Package otlp takes the metrics that OpenTelemetry's SDKs and Collector push to the
// hub. docs/otlp.md describes it for users.
//
// Package receiver admits a request, and wire reads it. For each batch of metrics,
// resource finds the service and the sender. Package store holds the series, with the
// values that totals works out, and presents them to the table of services.
package otlp

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"time"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/receiver"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/store"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/refresh"
)

const listenRetry = 250 * time.Millisecond

// A Server takes OTLP at one address. [Config.Load] makes one.
type Server struct {
	addr     string
	receiver receiver.Receiver
	options  store.Options
}

// Start puts into table what the last hub saved, and then what is pushed. The table
// has the options o. stop saves the values for the next hub.
//
// A hub holds the port from before it loads until it has saved, so the next cannot load too soon.
func (s *Server) Start(table *services.Table, o services.Options) (stop func()) {
	s.options.Forget = o.Forget
	values, path := store.New(table, s.options), filepath.Join(o.StateDir, fmt.Sprint(o.Domain, ".totals"))
	s.receiver.Consume, s.receiver.Log = values.Consume, ratelog.New(o.Logger)
	ctx, cancel := context.WithCancel(context.Background())
	listen := func() (net.Listener, error) {
		l, err := new(net.ListenConfig).Listen(ctx, "tcp", s.addr)
		if err == nil {
			if err := values.Load(path); err != nil {
				o.Logger.Error("some pushed totals start again", "error", err)
			}
			o.Logger.Info("taking OTLP", "address", s.addr)
		}
		return l, err
	}
	l, err := listen() // Clients' first fetches then have values.
	var serving sync.WaitGroup
	serving.Go(func() {
		for ; ; l, err = listen() {
			if err == nil {
				err = s.receiver.Serve(ctx, l)
			}
			if ctx.Err() != nil {
				return
			}
			s.receiver.Log.Warn("cannot take OTLP; trying again", slog.String("address", s.addr), err)
			refresh.Await(ctx, nil, time.Now().Add(listenRetry))
		}
	})
	go values.Maintain(ctx)
	return sync.OnceFunc(func() {
		if err := values.Close(path); err != nil {
			o.Logger.Error("pushed totals cannot be saved, and will start again", "error", err)
		}
		cancel()
		serving.Wait()
	})
}
