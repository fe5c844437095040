// Service is an HTTP service with a PCP agent inside it. It keeps its metrics
// with Prometheus and OpenTelemetry as usual, and bridges serve them, and the Go
// runtime's, on a unix socket.
//
// Try it with:
//
//	go run ./examples/service -socket /tmp/shop.sock &
//	curl 'http://127.0.0.1:8080/order?item=tea'
//	pmdactl run unix:/tmp/shop.sock
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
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
	socket := flag.String("socket", "/run/shop/pmda.sock", "the `path` that pmcd dials")
	flag.Parse()
	if err := run(*listen, *socket); err != nil {
		log.Fatal(err)
	}
}

func run(listen, socket string) error {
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
	agent := pmda.Agent{Name: "shop", Domain: 482, IO: pmda.Unix, Addr: socket}
	agentDone := make(chan struct{})
	go func() {
		defer close(agentDone)
		// The shop stays open without its metrics.
		if err := agent.ListenAndServe(ctx, &reg); ctx.Err() == nil {
			log.Printf("no PCP metrics: %v", err)
		}
	}()

	err = serveHTTP(ctx, listen, handler)
	stop()
	<-agentDone // it saves its ids and removes its socket
	return err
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
