// Service is an HTTP service with a PCP agent inside it. It keeps its metrics
// with Prometheus and OpenTelemetry as usual, and bridges serve them, and the Go
// runtime's, through the host's hub.
//
// Try it, with no PCP installed, with:
//
//	pmdactl run --watch ./examples/service
//	curl 'http://127.0.0.1:8080/order?item=tea'
//
// With -socket it is an agent of its own, which pmcd dials.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/otelbridge"
	"github.com/pmdago/pmda/prombridge"
	"github.com/pmdago/pmda/runtimebridge"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the HTTP `address`")
	socket := flag.String("socket", "", "listen at this `path` for pmcd, and do not publish through the hub")
	state := flag.String("state", "", "with -socket, the `folder` in which ids are kept (default: the socket's)")
	flag.Parse()
	if err := run(*listen, *socket, *state); err != nil {
		log.Fatal(err)
	}
}

func run(listen, socket, state string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	prom := prometheus.NewRegistry()
	reader, otelSource := otelbridge.New("shop.otel")
	handler, err := newShop(prom, metric.NewMeterProvider(metric.WithReader(reader)))
	if err != nil {
		return err
	}

	var reg pmda.Registry
	if err := reg.Register(prombridge.New("shop.prom", prom), otelSource, runtimebridge.New("shop.go")); err != nil {
		return err
	}
	// The agent outlives the server, so that its last counts have every request.
	agentCtx, stopAgent := context.WithCancel(context.Background())
	agentDone := make(chan struct{})
	go func() {
		defer close(agentDone)
		// The shop stays open without its metrics.
		if err := serveMetrics(agentCtx, &reg, socket, state); agentCtx.Err() == nil {
			log.Printf("no PCP metrics: %v", err)
		}
	}()

	err = serveHTTP(ctx, listen, handler)
	stopAgent()
	<-agentDone // It hands over its counts, or with -socket saves its ids and removes its socket.
	return err
}

// serveMetrics serves reg until ctx ends.
func serveMetrics(ctx context.Context, reg *pmda.Registry, socket, state string) error {
	agent := pmda.Agent{Name: "shop"}
	if socket == "" {
		return agent.Publish(ctx, reg)
	}
	// An agent of its own must remember its metrics, or a restart ends a running pmlogger.
	agent.Domain, agent.IO, agent.Addr = 482, pmda.Unix, socket
	agent.StateDir = cmp.Or(state, filepath.Dir(socket))
	return agent.ListenAndServe(ctx, reg)
}

// serveHTTP serves until ctx ends.
func serveHTTP(ctx context.Context, address string, handler http.Handler) error {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	log.Printf("serving http://%s", l.Addr())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
