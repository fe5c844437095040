// Hello is the smallest agent: it serves one metric.
package main

import (
	"context"
	"runtime"

	"github.com/pmdago/pmda"
)

func main() {
	agent := pmda.Agent{Name: "hello", Domain: 480}
	agent.Main(func(_ context.Context, reg *pmda.Registry) error {
		return reg.Register(pmda.Func(pmda.Metric{Name: "hello.cpus", Help: "usable CPUs"}, runtime.NumCPU))
	})
}
