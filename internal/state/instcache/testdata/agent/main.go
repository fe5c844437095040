// Agent serves the length of each name in a file of NUL-separated names.
package main

import (
	"context"
	"flag"
	"os"
	"strings"

	"github.com/pmdago/pmda"
)

func main() {
	file := flag.String("names", "", "the file of names")
	agent := pmda.Agent{Name: "names", Domain: 480}
	agent.Main(func(_ context.Context, reg *pmda.Registry) error {
		return reg.Register(&pmda.Table[string]{
			InDom: &pmda.InDom{Name: "names.name"},
			Collect: func(_ context.Context, rows *pmda.Rows[string]) error {
				data, err := os.ReadFile(*file)
				for name := range strings.SplitSeq(string(data), "\x00") {
					rows.Add(name, name)
				}
				return err
			},
			Columns: []pmda.Column[string]{
				pmda.Col(pmda.Metric{Name: "names.length"}, func(name string) int { return len(name) }),
			},
		})
	})
}
