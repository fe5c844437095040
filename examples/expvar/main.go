// Command expvar serves every number of an expvar or JSON endpoint.
package main

import (
	"context"
	"errors"
	"flag"
	"net/http"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/series"
)

var url = flag.String("url", "http://localhost:8080/debug/vars", "the `address` of the JSON document")

func main() {
	agent := pmda.Agent{Name: "expvar", Domain: 487}
	agent.Main(func(_ context.Context, reg *pmda.Registry) error {
		return reg.Register(series.Gather(series.Options{Prefix: "expvar"}, read))
	})
}

func read(ctx context.Context, set *series.Set) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, *url, nil)
	if err != nil {
		return err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return errors.New(reply.Status)
	}
	return set.JSON(reply.Body)
}
