// Roster is an agent for tests that must kill or restart one. It serves the
// length of each line of the file that its argument names, as does its twin in
// C, ../testdata/roster.c.
package main

import (
	"context"
	"flag"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda"
)

func main() {
	agent := pmda.Agent{Name: "roster", Domain: 400, Timeout: 4 * time.Second}
	agent.StartsNotReady = slices.Contains(os.Args, "--notready")
	flag.Bool("notready", false, "pmcd.conf has the keyword notready")
	keyed := flag.Bool("keyed", false, "derive ids from names")
	agent.Main(func(_ context.Context, reg *pmda.Registry) error {
		path := flag.Arg(0)
		for !exists(path) {
			time.Sleep(5 * time.Millisecond)
		}
		// As in a later release: declared first, so that order cannot be what decides ids.
		if exists(path + ".more") {
			if err := reg.Register(pmda.Func(pmda.Metric{Name: "roster.added"}, func() int { return 77 })); err != nil {
				return err
			}
		}
		return reg.Register(pmda.Func(pmda.Metric{Name: "roster.pid"}, os.Getpid), table(path, *keyed))
	})
}

func table(path string, keyed bool) pmda.Source {
	return &pmda.Table[string]{
		InDom: &pmda.InDom{Name: "roster.line", Serial: pmda.FixedSerial(0)},
		Collect: func(_ context.Context, rows *pmda.Rows[string]) error {
			text, err := os.ReadFile(path)
			for line := range strings.Lines(string(text)) {
				if name := strings.TrimSuffix(line, "\n"); keyed {
					rows.AddKeyed(name, name, name)
				} else {
					rows.Add(name, name)
				}
			}
			return err
		},
		Columns: []pmda.Column[string]{
			pmda.Col(pmda.Metric{Name: "roster.length", ID: pmda.FixedID(0, 0)}, func(name string) uint32 { return uint32(len(name)) }),
		},
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
