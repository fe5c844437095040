// Depot is an agent with a configuration file and a secret. Its flags make later versions of it.
package main

import (
	"context"
	"flag"
	"os"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

var (
	config  = flag.String("config", "", "the `file` to serve as depot.motto")
	key     = flag.String("key", pmda.Config("PCP_SYSCONF_DIR")+"/depot/key", "the `file` whose size is depot.key_size")
	wide    = flag.Bool("wide", false, "widen depot.crates, and drop depot.old")
	counter = flag.Bool("counter", false, "make depot.crates a counter")
)

func main() {
	agent := pmda.Agent{Name: "depot", Domain: 472}
	agent.Main(setup)
}

func setup(_ context.Context, reg *pmda.Registry) error {
	motto, err := os.ReadFile(*config)
	if err != nil {
		return err
	}
	secret, err := os.Stat(*key)
	if err != nil {
		return err
	}
	sources := []pmda.Source{
		pmda.Func(pmda.Metric{Name: "depot.motto", Help: "the configuration", Sem: pcp.Discrete}, func() string { return string(motto) }),
		pmda.Func(pmda.Metric{Name: "depot.key_size", Help: "size of the secret", Units: pcp.Bytes}, secret.Size),
	}
	crates := pmda.Metric{Name: "depot.crates", Help: "crates in stock", Units: pcp.Count}
	if *counter {
		crates.Sem = pcp.Counter
	}
	if *wide {
		return reg.Register(append(sources, pmda.Func(crates, func() uint64 { return 5_000_000_000 }))...)
	}
	return reg.Register(append(sources,
		pmda.Func(crates, func() uint32 { return 4_000_000_000 }),
		pmda.Func(pmda.Metric{Name: "depot.old", Help: "gone in the next version"}, func() int { return 1 }))...)
}
