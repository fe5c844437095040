// Package workload defines what the benchmark's agents serve. The peers in
// bench/peers follow the same definitions.
//
// Metric m of the instance named "i" + i has the value i*M + m + F, where M is
// the number of metrics and F is 1 in the first fetch, 2 in the second, and so on.
package workload

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Domain is the number of every agent in the benchmark.
const Domain = 251

// A Kind is one way of serving the values.
type Kind string

// The kinds of workload.
const (
	Table   Kind = "table"   // the same rows in the same order; instance i has the id i
	Strings Kind = "strings" // a Table in which each value is replaced by its Word
	Labels  Kind = "labels"  // a Table whose instances have the label "number"
	Cached  Kind = "cached"  // a Table whose ids C too must assign and save
	Churn   Kind = "churn"   // each fetch replaces the oldest tenth of the rows, and shuffles them
	Keyed   Kind = "keyed"   // each instance's id is a hash of its name
	Funcs   Kind = "funcs"   // no instances, and a source for each metric
	Group   Kind = "group"   // no instances, and one source
)

var kinds = []Kind{Table, Strings, Labels, Cached, Churn, Keyed, Funcs, Group}

// A Spec is a workload of some size.
type Spec struct {
	Kind               Kind
	Metrics, Instances int
}

// FromEnv reads BENCH_WORKLOAD, BENCH_METRICS and BENCH_INSTANCES. The default
// is a Table of 10 metrics and 1,000 instances.
func FromEnv() (s Spec, err error) {
	s.Kind = cmp.Or(Kind(os.Getenv("BENCH_WORKLOAD")), Table)
	if !slices.Contains(kinds, s.Kind) {
		return s, fmt.Errorf("BENCH_WORKLOAD is %q, but must be one of %v", s.Kind, kinds)
	}
	if s.Metrics, err = size("BENCH_METRICS", "10"); err != nil {
		return s, err
	}
	s.Instances, err = size("BENCH_INSTANCES", "1000")
	return s, err
}

func size(name, fallback string) (int, error) {
	text := cmp.Or(os.Getenv(name), fallback)
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%s is %q, but must be a positive number", name, text)
	}
	return n, nil
}

// Env returns the NAME=value entries from which FromEnv reads s.
func (s Spec) Env() []string {
	return []string{
		"BENCH_WORKLOAD=" + string(s.Kind),
		"BENCH_METRICS=" + strconv.Itoa(s.Metrics),
		"BENCH_INSTANCES=" + strconv.Itoa(s.Instances),
	}
}

// Singular reports whether the metrics have no instances. Then i is 0.
func (s Spec) Singular() bool { return s.Kind == Funcs || s.Kind == Group }

// Oldest returns the number of the first instance in a fetch. The rest follow it.
func (s Spec) Oldest(fetch int) int {
	if s.Kind != Churn {
		return 0
	}
	return fetch * max(1, s.Instances/10)
}

// MetricID returns the cluster and item of metric m.
func MetricID(m int) (cluster, item int) { return m / 1024, m % 1024 }

// Name returns the name of instance i.
func Name(i int) string { return "i" + strconv.Itoa(i) }

// Words are the strings that stand for values. Each has 7 to 41 bytes.
type Words [1024]string

// NewWords returns the same words as the C peer has.
func NewWords() *Words {
	w := new(Words)
	for k := range w {
		w[k] = "value-" + strconv.Itoa(k) + strings.Repeat("x", k%32)
	}
	return w
}

// For returns the string that stands for a value.
func (w *Words) For(value uint64) string { return w[value%uint64(len(w))] }
