package main

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

var menu = []string{"coffee", "tea"}

// newShop returns the service itself, which knows nothing of PCP.
func newShop(prom prometheus.Registerer, meters metric.MeterProvider) (http.Handler, error) {
	orders, err := meters.Meter("shop").Int64Counter("orders.placed",
		metric.WithDescription("orders taken"), metric.WithUnit("{order}"))
	if err != nil {
		return nil, err
	}
	requests := promauto.With(prom).NewCounterVec(prometheus.CounterOpts{
		Name: "http_requests_total", Help: "requests answered",
	}, []string{"code", "method"})
	latency := promauto.With(prom).NewHistogramVec(prometheus.HistogramOpts{
		Name: "http_request_duration_seconds", Help: "time taken to answer", Buckets: []float64{.001, .01, .1, 1},
	}, nil)

	mux := http.NewServeMux()
	mux.HandleFunc("/order", func(w http.ResponseWriter, r *http.Request) {
		item := r.FormValue("item")
		if !slices.Contains(menu, item) {
			http.Error(w, fmt.Sprint("item must be one of ", menu), http.StatusBadRequest)
			return
		}
		orders.Add(r.Context(), 1, metric.WithAttributes(attribute.String("item", item)))
		fmt.Fprintln(w, "coming up")
	})
	return promhttp.InstrumentHandlerCounter(requests, promhttp.InstrumentHandlerDuration(latency, mux)), nil
}
