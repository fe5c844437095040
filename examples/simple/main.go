// Simple is PCP's tutorial agent in Go. Its names, ids, descriptors, instances,
// labels and values are those of the C agent, so it shows how a port pins them.
//
// Try it with: pmdactl run ./examples/simple
package main

import (
	"context"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

func main() {
	var fetches fetchCounter
	agent := pmda.Agent{Name: "simple", Domain: 253, Wrap: fetches.wrap}
	agent.Main(func(_ context.Context, reg *pmda.Registry) error {
		if err := reg.SetAgentLabels(pcp.Labels{pcp.NewLabel("role", "testing")}); err != nil {
			return err
		}
		return reg.Register(fetches.metric(), colorTable(), cpuTimes(), clockTable())
	})
}
