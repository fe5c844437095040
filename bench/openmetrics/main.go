// Openmetrics measures pmdaopenmetrics under a private pmcd: full fetches against
// PCP's Python agent, PCP's tools over slow sources, thousands of sources, and a
// restart after series that never return. It exits with status 1 if a value is
// wrong or a target is missed.
//
//	go run ./bench/openmetrics [-rounds N] [-only fetch|tools|sources|restart]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/pmdago/pmda/bench/internal/measure"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func main() {
	rounds := flag.Int("rounds", 11, "fetches from each agent")
	only := flag.String("only", "", "measure only `part`: fetch, tools, sources or restart")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, max(*rounds, 1), *only)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "openmetrics:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, rounds int, only string) error {
	installed, err := pcplab.Find()
	if err != nil {
		return err
	}
	var outcomes []error
	for _, part := range []struct {
		name string
		run  func(context.Context, *pcplab.PCP) error
	}{
		{"fetch", func(ctx context.Context, p *pcplab.PCP) error { return compareFetches(ctx, p, rounds) }},
		{"tools", timeTools},
		{"sources", walkManySources},
		{"restart", timeRestart},
	} {
		if only == "" || only == part.name {
			outcomes = append(outcomes, part.run(ctx, installed))
		}
	}
	if len(outcomes) == 0 {
		return fmt.Errorf("-only: want fetch, tools, sources or restart, not %q", only)
	}
	return errors.Join(outcomes...)
}

// missed returns an error for each target that was not met.
func missed(targets map[string]bool) (err error) {
	for _, target := range slices.Sorted(maps.Keys(targets)) {
		if !targets[target] {
			err = errors.Join(err, fmt.Errorf("missed the target: %s", target))
		}
	}
	return err
}

func compareFetches(ctx context.Context, installed *pcplab.PCP, rounds int) error {
	// The Python agent would need minutes for one name with 50,000 series.
	python := &subject{python: true, workload: workload{sources: 1, names: 500, series: 100}}
	wide := &subject{workload: python.workload}
	deep := &subject{workload: workload{sources: 1, names: 1, series: 50_000}}
	many := &subject{workload: workload{sources: 500, names: 1, series: 100, delay: 50 * time.Millisecond}}
	subjects := []*subject{python, wide, deep, many}
	for _, s := range subjects {
		defer s.stop()
		s.flags = scrapeAtEachFetch
		err := s.start(ctx, installed)
		if err == nil {
			_, err = s.fetch(ctx) // The first fetch gives out ids.
		}
		if err != nil {
			return fmt.Errorf("%v: %w", s, err)
		}
	}
	for range rounds {
		for _, s := range subjects {
			if err := s.measure(ctx); err != nil {
				return fmt.Errorf("%v: %w", s, err)
			}
		}
	}

	fmt.Printf("PCP %s, medians of %d rounds\n\n", installed.Get("PCP_VERSION"), rounds)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "agent and workload\tfetch\tPython's time / this\tpeak memory")
	for _, s := range subjects {
		if err := s.readPeakMemory(); err != nil {
			return err
		}
		speed := "-"
		if s.sources == 1 {
			speed = fmt.Sprintf("%.1f", measure.MedianRatio(python.seconds, s.seconds))
		}
		fmt.Fprintf(table, "%v\t%.1f ms\t%s\t%.0f MB\n", s, 1000*measure.Median(s.seconds), speed, s.peak/1e6)
	}
	table.Flush()
	shapes := measure.MedianRatio(deep.seconds, wide.seconds)
	fmt.Printf("\nOne name takes %.2f times as long as 500.\n", shapes)

	return missed(map[string]bool{
		"a tenth of Python's time":           min(measure.MedianRatio(python.seconds, wide.seconds), measure.MedianRatio(python.seconds, deep.seconds)) >= 10,
		"less memory than Python":            max(wide.peak, deep.peak) < python.peak,
		"the two shapes within a factor 1.5": max(shapes, 1/shapes) <= 1.5,
	})
}
