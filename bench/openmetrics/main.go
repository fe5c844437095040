// Openmetrics compares pmdaopenmetrics with PCP's Python agent, each under a
// private pmcd, on full fetches of 50,000 freshly scraped series, and times
// PCP's tools over many slow sources. It exits with status 1 if a value is wrong
// or a target is missed.
//
//	go run ./bench/openmetrics [-rounds N] [-only fetch|tools]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"text/tabwriter"
	"time"

	"github.com/pmdago/pmda/bench/internal/measure"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func main() {
	rounds := flag.Int("rounds", 11, "fetches from each agent")
	only := flag.String("only", "", "measure only `part`: fetch or tools")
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
	switch only {
	case "fetch":
		return compareFetches(ctx, installed, rounds)
	case "tools":
		return timeTools(ctx, installed)
	case "":
		return errors.Join(compareFetches(ctx, installed, rounds), timeTools(ctx, installed))
	}
	return fmt.Errorf("-only: want fetch or tools, not %q", only)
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
		s.flags = []string{"--max-age", "0", "--refresh", "1h"}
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

	var missed []error
	for target, met := range map[string]bool{
		"a tenth of Python's time":           min(measure.MedianRatio(python.seconds, wide.seconds), measure.MedianRatio(python.seconds, deep.seconds)) >= 10,
		"less memory than Python":            max(wide.peak, deep.peak) < python.peak,
		"the two shapes within a factor 1.5": max(shapes, 1/shapes) <= 1.5,
	} {
		if !met {
			missed = append(missed, fmt.Errorf("missed the target: %s", target))
		}
	}
	return errors.Join(missed...)
}
