// Acme is an agent whose flags make it misbehave in the ways that an install must handle.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/pmdago/pmda"
)

func main() {
	root := flag.String("root", "acme", "top of the names; more may follow commas")
	fault := flag.String("fault", "", "under pmcd only: setup, fetch, crash or hang")
	agent := pmda.Agent{Name: "acme", Domain: 400}
	flag.BoolVar(&agent.StartsNotReady, "notready", false, "announce readiness")
	flag.BoolVar(&agent.Credentials, "credentials", false, "ask for the credentials of clients")
	if os.Getenv("OWN_FLAGS") != "" {
		flag.Bool("d", false, "a flag of the agent's own")
		flag.Bool("i", false, "another")
	}
	agent.Main(func(ctx context.Context, reg *pmda.Registry) error {
		if err := readConfig(); err != nil {
			return err
		}
		if !underPMCD {
			*fault = "" // The trial run must pass.
		}
		switch *fault {
		case "setup":
			return errors.New("the widget is missing")
		case "hang":
			<-ctx.Done()
		}
		err := errors.Join(useHost(), registerVersion(reg))
		for root := range strings.SplitSeq(*root, ",") {
			err = errors.Join(err, reg.Register(metrics(root, *fault)))
		}
		return err
	})
}

func metrics(root, fault string) pmda.Source {
	return &pmda.Group[int]{
		Collect: func(context.Context) (int, error) {
			switch fault {
			case "fetch":
				return 0, errors.New("the widget is broken")
			case "crash":
				fmt.Fprintln(os.Stderr, "the widget exploded")
				os.Exit(1)
			}
			return os.Getpid(), nil
		},
		Columns: []pmda.Column[int]{
			pmda.Col(pmda.Metric{Name: root + ".pid", Aliases: []string{root + ".process.id"}, Help: "process id\n# not a comment\n@ not an entry"},
				func(pid int) int { return pid }),
			pmda.Col(pmda.Metric{Name: root + ".args", Help: "arguments\nThey are in hexadecimal."},
				func(int) string { return fmt.Sprintf("%x", strings.Join(flag.Args(), "\x00")) }),
		},
	}
}
