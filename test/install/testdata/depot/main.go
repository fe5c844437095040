// Depot is an agent for the tests of recording.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

func main() {
	extra := flag.Int("extra", 0, "how many more metrics to have")
	offer := flag.String("offer", "", "the subtrees that may be recorded, as the hub says them")
	late := flag.String("late", "", "a file whose arrival adds depot.late.count")
	agent := pmda.Agent{Name: "depot", Domain: 401}
	agent.Main(func(ctx context.Context, reg *pmda.Registry) error {
		sources := []pmda.Source{
			pmda.Func(pmda.Metric{Name: "depot.version", Sem: pcp.Discrete}, func() string { return "v1" }),
			constant("depot.queue.depth", 11), constant("depot.jobs.done", 22),
		}
		for i := range *extra {
			sources = append(sources, constant(fmt.Sprint("depot.extra", i), 33))
		}
		if *offer != "" {
			sources = append(sources, pmda.Func(pmda.Metric{Name: "depot.control.recorded"}, func() string { return *offer }))
		}
		go func() {
			for *late != "" && ctx.Err() == nil {
				if _, err := os.Stat(*late); !errors.Is(err, os.ErrNotExist) {
					_ = reg.Register(constant("depot.late.count", 44)) // The test misses its value otherwise.
					return
				}
				time.Sleep(10 * time.Millisecond)
			}
		}()
		return reg.Register(sources...)
	})
}

func constant(name string, value int) pmda.Source {
	return pmda.Func(pmda.Metric{Name: name}, func() int { return value })
}
