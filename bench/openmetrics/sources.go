package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// walkManySources walks and fetches more sources than the agent has file descriptors.
func walkManySources(ctx context.Context, installed *pcplab.PCP) error {
	s := &subject{workload: workload{sources: 4000, names: 1, series: 1, delay: 50 * time.Millisecond}, descriptors: 1990}
	defer s.stop()
	if err := s.launch(installed); err != nil {
		return fmt.Errorf("%v: %w", s, err)
	}
	// A walk may fail and be tried again, but one that lists anything must list all.
	began, failed, names := time.Now(), 0, 0
	err := pcplab.Poll(func() error {
		out, _ := s.tree.Run("pminfo", "openmetrics")
		if names = strings.Count(out, ".m0_total\n"); strings.Contains(out, "openmetrics.") {
			return nil
		}
		failed++
		return fmt.Errorf("pminfo prints %q", out)
	})
	if err != nil {
		return err
	}
	fmt.Printf("\n%v, %d file descriptors\n\n", s, s.descriptors)
	fmt.Printf("the first walk has %d names after %.1f s and %d that failed\n", names, time.Since(began).Seconds(), failed)

	if err := s.awaitStale(ctx); err != nil {
		return err
	}
	began = time.Now()
	out, _ := s.tree.Run("pminfo", "-f", "openmetrics")
	values := strings.Count(out, `item/0"] value 0`)
	fmt.Printf("pminfo -f has %d values after %.1f s\n", values, time.Since(began).Seconds())

	log, err := os.ReadFile(filepath.Join(s.tree.LogDir(), "openmetrics.log"))
	if err != nil {
		return err
	}
	return missed(map[string]bool{
		"every name in the first walk": names == s.sources,
		"every value":                  values == s.sources,
		"no source removed":            !strings.Contains(string(log), "source removed"),
		"enough descriptors":           !strings.Contains(string(log), "too many open files"),
		"pmcd keeps the agent":         s.pmcd.Drops("openmetrics") == 0,
	})
}
